// Lowers the ops that make or read bytes one by one.
#include "compiler/lowering/steps/bytes.h"

#include <algorithm>
#include <span>
#include <vector>

#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/steps/images.h"

namespace ge {
namespace {

// Absent for an absent input.
View Spread(OpLowering& op, size_t port) {
  const View view = op.Input(port);
  return view.present() ? view.BroadcastTo(op.node().output()->dims()) : view;
}

// These steps take any strides, so the result can lie as its readers need it, or else as the
// largest input does.
View Result(OpLowering& op) {
  const Node& node = op.node();
  const Value& result = *node.output();
  const bool slides = std::ranges::any_of(result.uses(), [](const Use& use) {
    return use.port == kX && (use.node->Is("QuantizedConv") || use.node->Is("MaxPool"));
  });
  if (slides) return op.Output(0, ChannelsLast(result.rank()), IsImage);
  const bool second = node.Is("CombineBytes") && node.input(0)->dims() != result.dims();
  return op.Output(0, Spread(op, second ? 1 : 0).Order(), AnyView);
}

void LowerQuantize(OpLowering& op) {
  using Step = contract::Quantize;
  const StepOperands operands = {{Step::kX, Spread(op, 0)},
                                 {Step::kGain, Spread(op, 1)},
                                 {Step::kShift, Spread(op, 2)},
                                 {Step::kY, Result(op)}};
  const fb::Rounding rounding = RoundingStruct(RoundingOf(op.node()));
  op.AddStep(fb::CreateQuantize(op.tables(), DivisorOf(op.node()), &rounding), operands);
}

void LowerMapBytes(OpLowering& op) {
  using Step = contract::MapBytes;
  const StepOperands operands = {{Step::kX, op.Input(0)}, {Step::kY, Result(op)}};
  op.AddStep(fb::CreateMapBytes(op.tables(), WriteByteTable(op)), operands);
}

void LowerCombineBytes(OpLowering& op) {
  using Step = contract::CombineBytes;
  const StepOperands operands = {
      {Step::kX, Spread(op, 0)}, {Step::kOther, Spread(op, 1)}, {Step::kY, Result(op)}};
  const rt2::Residual terms = ResidualOf(op.node());
  const fb::Residual stored = ResidualStruct(terms);
  op.AddStep(fb::CreateCombineBytes(op.tables(), &stored, terms.own_zero,
                                    op.node().attr<bool>("multiply")),
             operands);
}

void LowerQuantizedMean(OpLowering& op) {
  using Step = contract::QuantizedMean;
  const Node& node = op.node();
  const Dims& dims = node.input(0)->dims();
  const AxisOrder order = ChannelsLast(dims.size());
  const View x = op.Reshaped(op.DenseInput(0, order, IsImage).Transposed(order),
                             {dims[0], Product(std::span(dims).subspan(2)), dims[1]});
  const View y = op.Output(0);
  op.AddStep(fb::CreateQuantizedMean(op.tables(), node.attr<int64_t>("zero"),
                                     static_cast<float>(node.attr<double>("scale"))),
             {{Step::kX, x}, {Step::kY, y}});
}

const OpLowerings kLowerings({{"FusedQuantize", LowerQuantize},
                              {"MapBytes", LowerMapBytes},
                              {"CombineBytes", LowerCombineBytes},
                              {"QuantizedMean", LowerQuantizedMean}});

}  // namespace

fb::Rounding RoundingStruct(const rt2::Rounding& rounding) {
  return {static_cast<uint8_t>(rounding.zero), static_cast<uint8_t>(rounding.least),
          static_cast<uint8_t>(rounding.most)};
}

fb::Residual ResidualStruct(const rt2::Residual& terms) {
  return {terms.own_scale, terms.scale, static_cast<uint8_t>(terms.zero),
          RoundingStruct(terms.rounding)};
}

flatbuffers::Offset<flatbuffers::Vector<uint8_t>> WriteByteTable(OpLowering& op) {
  const ByteTable& table = TableOf(op.node());
  if (table.empty()) return {};
  return op.tables().CreateVector(std::vector<uint8_t>(table.begin(), table.end()));
}

}  // namespace ge
