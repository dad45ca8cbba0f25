// Lowers the quantised products, and dynamic quantisation.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <vector>

#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/steps/dense_steps.h"
#include "compiler/lowering/steps/images.h"
#include "runtime_rt2/base/text.h"
#include "runtime_rt2/cpu/dense/quantized/quads.h"

namespace ge {
namespace {

// The facts about the columns, the weights and their runs come from one pass over the source, so
// they are one weight of the file, in that order.
class PackedWeights {
 public:
  PackedWeights(const Node& product, int64_t groups, bool depthwise)
      : groups_(groups), depthwise_(depthwise) {
    const Ints shape = *Constants(product.input(kWeights)->dims());
    columns_ = shape[0];
    inputs_ = shape[1];
    depth_ = ElementCount(shape) / columns_;
  }

  struct Views {
    View facts;
    View weights;
    View runs;
  };

  Views Place(OpLowering& op) const {
    const Node& node = op.node();
    const BufferId buffer =
        op.Weight(
              {.sources = {node.input(kWeights), node.input(kWeightZeros), node.input(kOffsets)},
               .layout = rt2::Text("quads of {} groups, {}", groups_, depthwise_),
               .dtype = DataType::kUint8,
               .shape = {RunsStart() + QuadTotal()},
               .pack = [layout = *this](
                           std::span<const Tensor> sources,
                           std::span<std::byte> packed) { layout.Pack(sources, packed.data()); }})
            .buffer;
    const auto part = [&](DataType dtype, int64_t start, const Dims& dims) {
      View view = View::Dense(buffer, dtype, dims);
      view.offset = start;
      return view;
    };
    const View facts = part(DataType::kInt32, 0, {int64_t{rt2::kColumnFactCount}, columns_});
    if (depthwise_) return {facts, part(DataType::kInt8, WeightsStart(), {depth_, columns_})};
    const int64_t quads = rt2::QuadCount(depth_);
    return {facts,
            part(DataType::kInt8, WeightsStart(),
                 {groups_, Panels(), quads, rt2::kPanelWidth, rt2::kQuadDepth}),
            part(DataType::kUint8, RunsStart(), {groups_, Panels(), quads})};
  }

 private:
  int64_t Panels() const { return rt2::PanelCount(columns_ / groups_); }
  int64_t QuadTotal() const { return depthwise_ ? 0 : groups_ * Panels() * rt2::QuadCount(depth_); }
  int64_t WeightsStart() const {
    return rt2::RoundUp(rt2::kColumnFactCount * columns_ * sizeof(int32_t), rt2::kQuadBytes);
  }
  int64_t RunsStart() const {
    return WeightsStart() + (depthwise_ ? depth_ * columns_ : QuadTotal() * rt2::kQuadBytes);
  }

  // From [inputs, taps] of either type to int8 [taps, inputs].
  void ReadColumn(const Tensor& source, int64_t column, int8_t* to) const {
    const auto* from = reinterpret_cast<const uint8_t*>(source.bytes().data()) + column * depth_;
    const uint8_t flip = source.dtype() == DataType::kUint8 ? 0x80 : 0;
    const int64_t inputs = inputs_;
    const int64_t taps = depth_ / inputs;
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t input = 0; input < inputs; ++input)
        *to++ = static_cast<int8_t>(from[input * taps + tap] ^ flip);
    }
  }

  void Pack(std::span<const Tensor> sources, std::byte* packed) const {
    const auto numbers = [&](const Tensor& source) {
      return source.dtype() != DataType::kUndefined ? source.ToInts() : Ints(columns_);
    };
    const Ints zeros = numbers(sources[1]);
    const Ints offsets = numbers(sources[2]);
    const rt2::RowsOf<int32_t> facts = {reinterpret_cast<int32_t*>(packed), columns_};
    auto* weights = reinterpret_cast<int8_t*>(packed + WeightsStart());
    const int64_t group_columns = columns_ / groups_;
    std::vector<int8_t> values(depth_);
    for (int64_t column = 0; column < columns_; ++column) {
      ReadColumn(sources[0], column, values.data());
      int64_t sum = 0;
      int64_t magnitude = 0;
      for (const int8_t value : values) {
        sum += value;
        magnitude += std::abs(value);
      }
      facts.row(rt2::kCentredSum)[column] = static_cast<int32_t>(sum - zeros[column] * depth_);
      facts.row(rt2::kSumOffset)[column] = static_cast<int32_t>(offsets[column]);
      facts.row(rt2::kMagnitudeSum)[column] = std::min<int64_t>(magnitude, INT32_MAX);
      if (depthwise_) {
        for (int64_t tap = 0; tap < depth_; ++tap) weights[tap * columns_ + column] = values[tap];
      } else {
        const int64_t first = column / group_columns * Panels() * rt2::kPanelWidth;
        rt2::PackColumn(values.data(), depth_, first + column % group_columns, weights);
      }
    }
    auto* runs = reinterpret_cast<rt2::RunMember*>(packed + RunsStart());
    for (int64_t quad = 0; quad < QuadTotal(); quad += rt2::QuadCount(depth_))
      rt2::PlanRuns(weights + quad * rt2::kQuadBytes, depth_, runs + quad);
  }

  int64_t groups_;
  bool depthwise_;
  int64_t columns_ = 0;
  int64_t inputs_ = 0;
  int64_t depth_ = 0;
};

fb::Rounding RoundingStruct(const rt2::Rounding& rounding) {
  return {static_cast<uint8_t>(rounding.zero), static_cast<uint8_t>(rounding.least),
          static_cast<uint8_t>(rounding.most)};
}

flatbuffers::Offset<fb::Requantization> RequantizationTable(OpLowering& op) {
  const fb::Rounding rounding = RoundingStruct(RoundingOf(op.node()));
  const rt2::Residual terms = ResidualOf(op.node());
  const fb::Residual residual(terms.own_scale, terms.scale, terms.zero,
                              RoundingStruct(terms.rounding));
  return fb::CreateRequantization(op.tables(), EpilogueTable(op), &rounding, &residual);
}

// `shaped` gives the view of an input that is as large as x or as the result.
template <class Shaped>
std::vector<View> StepInputs(OpLowering& op, const PackedWeights::Views& packed, Shaped shaped) {
  return {shaped(kX),
          packed.weights,
          OptionalInput(op, kBias),
          shaped(kAddend),
          shaped(kAfter),
          op.Input(kXZero),
          op.Input(kXScale),
          packed.facts,
          OptionalInput(op, kWeightZeros),
          OptionalInput(op, kScales),
          packed.runs};
}

void LowerQuantizedMatMul(OpLowering& op) {
  PackedWeights::Views packed = PackedWeights(op.node(), 1, false).Place(op);
  packed.weights = packed.weights.At(0, 0);
  const auto rows = [&](const View& view) {
    return view.present() ? op.Reshaped(view, RowDims(view.dims)) : view;
  };
  const std::vector<View> inputs = StepInputs(
      op, packed, [&](size_t port) { return rows(OptionalInput(op, port, {}, IsRows)); });
  const View y = rows(op.Output(0, {}, IsRows));
  AddDenseStep(op, fb::CreateQuantizedMatMul(op.tables(), RequantizationTable(op)), inputs, {y});
}

void LowerQuantizedConv(OpLowering& op) {
  const Sliding sliding(op.node());
  const bool depthwise = IsDepthwise(op.node());
  const PackedWeights weights(op.node(), op.node().attr<int64_t>("group"), depthwise);
  const std::vector<View> inputs = StepInputs(op, weights.Place(op), [&](size_t port) {
    return ImageInput(op, port, port == kX ? IsImage : IsImageRows);
  });
  const View y = ImageOutput(op);
  const auto window = sliding.Write(op.tables());
  AddDenseStep(op, fb::CreateQuantizedConv(op.tables(), window, RequantizationTable(op), depthwise),
               inputs, {y}, sliding.Each(&WindowAxis::pad_before));
}

// The order of the elements does not matter, so the result keeps that of the input.
void LowerDynamicQuantize(OpLowering& op) {
  const AxisOrder order = op.Input(0).Order();
  const auto flat = [&](const View& view) {
    return *view.Transposed(order).Reshaped({Product(view.dims)});
  };
  const View x = flat(op.DenseInput(0, order));
  const std::vector<View> outputs = {flat(op.Output(0, order)), op.Output(1), op.Output(2)};
  AddDenseStep(op, fb::CreateDynamicQuantize(op.tables()), {x}, outputs);
}

const OpLowerings kLowerings({{"QuantizedMatMul", LowerQuantizedMatMul},
                              {"QuantizedConv", LowerQuantizedConv},
                              {"DynamicQuantize", LowerDynamicQuantize}});

}  // namespace
}  // namespace ge
