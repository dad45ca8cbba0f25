#include "compiler/lowering/precision/precision.h"

#include <deque>

#include "compiler/lowering/precision/block_readers.h"
#include "compiler/lowering/precision/number_formats.h"
#include "compiler/lowering/precision/other_readers.h"
#include "compiler/lowering/precision/product_weights.h"
#include "compiler/lowering/precision/storage.h"

namespace ge {

void ChoosePrecision(std::span<const std::unique_ptr<Graph>> blocks, CoreContext& context) {
  const LoweringOptions& options = context.options;
  std::deque<LazyBuilder> builders;
  for (const std::unique_ptr<Graph>& block : blocks) {
    for (Graph* graph : WithSubgraphs(*block)) builders.emplace_back(*graph, context);
  }
  PackedMatrices packed;
  for (LazyBuilder& builder : builders) {
    ChooseNumberFormats(builder.graph(), options);
    KeepBlockWeights(builder);
    EncodeProductWeights(builder, packed);
  }
  if (options.optimize) DecodeForOtherReaders(builders, packed);
  for (LazyBuilder& builder : builders) {
    builder.RemoveDeadNodes();
    if (options.precision != Precision::kOrigin && options.narrow_storage)
      ChooseStorage(builder.graph());
  }
}

}  // namespace ge
