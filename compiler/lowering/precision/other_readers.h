// Weights that something reads apart from a product: embeddings, operands of element-wise ops,
// outputs. Such a reader would need a float32 copy in the file. It gets nodes instead that decode
// what it reads in each run, from the narrow codes or from the copy that a product has packed.
#pragma once

#include <deque>
#include <utility>

#include "compiler/lowering/precision/lazy_builder.h"
#include "compiler/lowering/precision/packed_matrices.h"

namespace ge {

// While it lasts, nodes that read only constants are left for the run to compute.
class AtRunTime {
 public:
  explicit AtRunTime(CoreContext& context)
      : evaluator_(context.evaluator), fold_(std::exchange(evaluator_.fold, nullptr)) {}
  AtRunTime(const AtRunTime&) = delete;
  AtRunTime& operator=(const AtRunTime&) = delete;
  ~AtRunTime() { evaluator_.fold = fold_; }

 private:
  ConstantEvaluator& evaluator_;
  decltype(ConstantEvaluator::fold) fold_;
};

// Whether a reader could as well take its constants from another step.
bool TakesAnyTensor(const Node& reader);

// Whether all of a constant may be decoded in each run. In a loop that would be in each trip.
bool MayDecodeInEachRun(const Value& constant);

// There is a builder for each graph of the model, whose products have their encodings.
void DecodeForOtherReaders(std::deque<LazyBuilder>& builders, PackedMatrices& packed);

}  // namespace ge
