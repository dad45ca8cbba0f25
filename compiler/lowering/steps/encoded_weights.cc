#include "compiler/lowering/steps/encoded_weights.h"

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "compiler/lowering/emit/op_lowering.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

void LowerLookup(OpLowering& op) {
  using Step = contract::Lookup;
  const View weight = op.Weight(EncodedSpec(*op.node().input(0)));
  op.AddStep(
      fb::CreateLookup(op.tables(), op.node().attr<int64_t>("axis") == 1),
      {{Step::kW, weight}, {Step::kIndices, op.Input(1)}, {Step::kY, op.Output(0, {}, AnyView)}});
}

const OpLowerings kLowerings({{"Lookup", LowerLookup}});

}  // namespace

rt2::MatrixSource MatricesIn(const Tensor& tensor, rt2::MatrixSource strides) {
  strides.data = tensor.bytes().data();
  strides.dtype = tensor.dtype();
  return strides;
}

WeightSpec EncodedSpec(const Value& weight) {
  const Node& node = weight.producer();
  WeightFormat format = WeightFormatOf(weight).value();
  const rt2::MatrixSource& at = format.strides;
  const auto pack = [at, encoding = format.encoding, shape = rt2::MatrixShape::Of(format.shape)](
                        std::span<const Tensor> sources, std::span<std::byte> packed) {
    rt2::MatrixSource source = MatricesIn(sources[0], at);
    source.zeros = sources[1].bytes().data();
    source.scales = reinterpret_cast<const float*>(sources[2].bytes().data());
    source.gains = reinterpret_cast<const float*>(sources[3].bytes().data());
    rt2::CodecOf(encoding).pack(source, shape, packed.data());
  };
  return {.sources = {node.input(kCodes), node.input(kColumnZeros), node.input(kColumnScales),
                      node.input(kColumnGains)},
          .layout = rt2::Text("{} {} {} {} {}", at.matrix_stride, at.row_stride, at.column_stride,
                              at.taps, at.tap_stride),
          .dtype = format.dtype,
          .shape = std::move(format.shape),
          .pack = pack,
          .encoding = format.encoding};
}

}  // namespace ge
