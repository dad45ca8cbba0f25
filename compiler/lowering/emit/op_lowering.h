// What the lowering of one core op sees and does: it takes views of its inputs, places its outputs,
// and adds steps.
//
//   void LowerSoftmax(OpLowering& op) {
//     const View x = op.DenseInput(0);
//     using Step = contract::Softmax;
//     op.AddStep(fb::CreateSoftmax(op.tables()), {{Step::kX, x}, {Step::kY, op.Output(0)}});
//   }
//   const OpLowerings kLowerings({{"SoftmaxV2", LowerSoftmax}});
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"
#include "compiler/lowering/emit/placement.h"
#include "compiler/lowering/emit/step_operands.h"
#include "compiler/lowering/plan/view.h"
#include "compiler/lowering/plan/weights.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/format/plan_generated.h"

namespace ge {

namespace fb = rt2::fb;

class GraphEmitter;

class OpLowering {
 public:
  // `chain` is given where `node` is the last of one.
  OpLowering(GraphEmitter& emitter, const Node& node, std::span<const Node* const> chain = {})
      : emitter_(emitter), node_(node), chain_(chain) {}

  const Node& node() const { return node_; }
  const LoweringOptions& options() const;

  // As the value lies, with any strides. An absent input gives an absent view. A constant takes
  // room in the file only if a step reads its view.
  View Input(size_t port);
  View ViewOf(const Value& value);
  // Dense in that order, or else such that `also` accepts it. It is copied only if it must be.
  View DenseInput(size_t port, const AxisOrder& order = {}, const ViewTest& also = {});
  View Dense(const View& view, const AxisOrder& order = {});
  View Reshaped(const View& view, const Dims& dims);  // Copies only if it must.
  View Weight(WeightSpec spec);

  // Memory for an output, which overlaps no input: dense in that order, or else a view that `also`
  // accepts, such as its part of a later Concat.
  View Output(size_t port, const AxisOrder& order = {}, const ViewTest& also = {});
  // For an output that is a view of an input or of a temporary.
  void SetOutput(size_t port, View view);
  View Temporary(DataType dtype, Dims dims, const AxisOrder& order = {});

  // Where the op's table is built.
  flatbuffers::FlatBufferBuilder& tables();
  // It checks the step's contract, so that a faulty lowering fails the compile and not a run.
  template <class Table>
  void AddStep(flatbuffers::Offset<Table> op, StepOperands operands) {
    if constexpr (contract::kIsDense<Table>) {
      AddStep(fb::CreateDense(tables(), fb::DenseOpTraits<Table>::enum_value, op.Union()),
              std::move(operands));
    } else {
      AddStep(fb::OpTraits<Table>::enum_value, op.Union(), operands);
    }
  }
  // Each view of `from` to the one of `to`, in one step. Pairs that are the same are left out.
  void Copy(const std::vector<View>& from, const std::vector<View>& to);

  // Binds one of the node's result sizes to an integer (of rank 0) that an earlier step wrote.
  void ReadSize(Expr symbol, const View& element);

  GraphEmitter& emitter() const { return emitter_; }

 private:
  void AddStep(fb::Op type, flatbuffers::Offset<void> op, StepOperands& operands);
  std::vector<std::string> NodeNames() const;

  GraphEmitter& emitter_;
  const Node& node_;
  std::span<const Node* const> chain_;
};

// A number format or storage of the precision stage, as a plan states it.
fb::Precision PrecisionOf(std::optional<DataType> format);

struct OpLoweringDef {
  std::string_view type;
  void (*lower)(OpLowering&);
};

// Each file of lowerings defines one of these.
struct OpLowerings {
  OpLowerings(std::initializer_list<OpLoweringDef> defs) noexcept;

  static const OpLoweringDef* Find(const Node& node);  // Null if there is none.
};

}  // namespace ge
