#include "compiler/model_io/aipp.h"

#include <array>
#include <cmath>
#include <span>

#include "compiler/ops/builder.h"

namespace ge {
namespace {

using rt2::Text;
using Pixels = AippConfig::Pixels;

constexpr size_t kChannelAxis = 3;

bool IsYuv(Pixels pixels) { return pixels == Pixels::kYuv420Sp || pixels == Pixels::kGray; }

int64_t StoredChannels(Pixels pixels) {
  if (IsYuv(pixels)) return 1;
  return pixels == Pixels::kRgb ? 3 : 4;
}

int64_t DecodedChannels(const AippConfig& config) {
  return config.convert_colors || config.pixels == Pixels::kYuv420Sp
             ? 3
             : StoredChannels(config.pixels);
}

Value* Floats(Builder& b, std::span<const double> values, int64_t count) {
  return b.Const(Tensor::FromFloats(DataType::kFloat, {count}, values.first(count)));
}

Value* PickChannels(Builder& b, Value* x, const Ints& channels) {
  return b.Op("GatherV2", {x, b.Sizes(ToDims(channels)), b.Size(kChannelAxis)});
}

// The luma plane is followed by one of U and V in turns, at half the height and width.
Value* DecodeYuv420(Builder& b, Value* planes, Expr height) {
  const Expr batch = planes->dims()[0];
  const Expr width = planes->dims()[2];
  const Expr rows = FloorDiv(height, 2);
  const Expr columns = FloorDiv(width, 2);
  Value* chroma = b.Reshape(b.Slice(planes, 1, height, rows), {batch, rows, 1, columns, 1, 2});
  chroma =
      b.Reshape(b.BroadcastTo(chroma, {batch, rows, 2, columns, 2, 2}), {batch, height, width, 2});
  return b.Concat({b.Slice(planes, 1, 0, height), chroma}, kChannelAxis);
}

// A plain cast to a narrow integer would turn the darkest pixels into the brightest.
Value* Saturated(Builder& b, Value* x, DataType dtype) {
  if (!IsInteger(dtype)) return b.Cast(x, dtype);
  const double range = std::ldexp(1, 8 * static_cast<int>(SizeOf(dtype)));
  const double least = IsSignedInteger(dtype) ? -range / 2 : 0;
  x = b.Op("Maximum", {b.Op("Round", {x}), b.Scalar(DataType::kFloat, least)});
  return b.Cast(b.Op("Minimum", {x, b.Scalar(DataType::kFloat, least + range - 1)}), dtype);
}

}  // namespace

Aipp::Aipp(const AippConfig& config, Node& input, bool channels_last)
    : config_(config),
      input_(input),
      channels_last_(channels_last),
      dtype_(input.output()->dtype()) {
  const Dims& dims = input.output()->dims();
  const size_t rows_axis = channels_last ? 1 : 2;
  channels_ = dims.size() == 4 ? dims[channels_last ? 3 : 1].constant().value_or(0) : 0;
  if (channels_ < 1 || channels_ > DecodedChannels(config)) {
    config.Fail(
        Text("the image has {} channels, but input '{}' is {} in {} order; see --input_format",
             DecodedChannels(config), input.name(), ToString(input.output()->type()),
             channels_last ? "NHWC" : "NCHW"));
  }
  if (config.convert_colors && config.pixels == Pixels::kGray)
    config.Fail("YUV400_U8 has no colours to convert; set csc_switch to false");
  batch_ = dims[0];
  rows_ = Fit("height", dims[rows_axis], config.source_height, config.crop_top, config.crop_height,
              config.pad_top, config.pad_bottom);
  columns_ = Fit("width", dims[rows_axis + 1], config.source_width, config.crop_left,
                 config.crop_width, config.pad_left, config.pad_right);
  stored_rows_ = rows_.source;
  if (config.pixels == Pixels::kYuv420Sp) FitPlanes();
}

void Aipp::FitPlanes() {
  for (const Expr size : {rows_.source, columns_.source}) {
    if (size.constant().value_or(0) % 2 != 0)
      config_.Fail("YUV420SP_U8 needs an even height and width");
  }
  const Expr height = rows_.source;
  stored_rows_ = FloorDiv(height * 3, 2);
  if (height.is_constant()) return;
  // Only a size of the input itself is known to a run, so the height now follows from that.
  stored_rows_ = Expr::Symbol(input_.name() + ".rows", stored_rows_.bounds());
  rows_.source = rows_.kept = FloorDiv(stored_rows_, 3) * 2;
  replaced_height_ = height;
}

Aipp::Extent Aipp::Fit(const char* side, Expr wanted, int64_t source, int64_t start, int64_t kept,
                       int64_t before, int64_t after) const {
  if (!wanted.is_constant()) {
    if (config_.crop || config_.pad)
      config_.Fail(Text("cropping and padding need a fixed {}; give it in --input_shape", side));
    return {wanted, 0, wanted, 0, 0};
  }
  if (!config_.pad) before = after = 0;
  if (!config_.crop) start = kept = 0;
  const int64_t needed = *wanted.constant() - before - after;
  if (source == 0) source = start + needed;
  if (kept == 0) kept = config_.crop ? needed : source;
  if (kept != needed || needed < 1) {
    config_.Fail(Text("it yields a {} of {}, but input '{}' has {}", side, kept + before + after,
                      input_.name(), ToString(wanted)));
  }
  if (start + kept > source) {
    config_.Fail(
        Text("the crop ends at {}, past the image's {} of {}", start + kept, side, source));
  }
  return {source, start, kept, before, after};
}

TensorType Aipp::image_type() const {
  return {DataType::kUint8,
          Dims{batch_, stored_rows_, columns_.source, StoredChannels(config_.pixels)},
          Format::kNhwc, Format::kNhwc};
}

Value* Aipp::Decode(Builder& b) const {
  Value* x = input_.output();
  if (config_.pixels == Pixels::kYuv420Sp) x = DecodeYuv420(b, x, rows_.source);
  Ints order = {0, 1, 2, 3};
  order.resize(*x->dims()[kChannelAxis].constant());
  if (config_.swap_alpha && config_.pixels == Pixels::kXrgb) order = {1, 2, 3, 0};
  if (config_.swap_red_blue && config_.pixels != Pixels::kGray)
    std::swap(order[IsYuv(config_.pixels) ? 1 : 0], order[2]);
  x = b.Slice(b.Slice(x, 1, rows_.start, rows_.kept), 2, columns_.start, columns_.kept);
  if (config_.swap_alpha || config_.swap_red_blue) x = PickChannels(b, x, order);
  return b.Cast(x, DataType::kFloat);
}

// The fixed-point arithmetic of image hardware. Its sums are small integers, exact in float32.
Value* Aipp::ConvertColors(Builder& b, Value* x) const {
  const bool from_yuv = IsYuv(config_.pixels);
  x = b.Slice(x, kChannelAxis, 0, 3);
  if (from_yuv) x = b.Op("Sub", {x, Floats(b, config_.input_bias, 3)});
  // No matrix product, since a precision mode would round its factors to 16 bits.
  Value* sum = nullptr;
  for (int64_t channel = 0; channel < 3; ++channel) {
    const auto& m = config_.matrix;
    const std::array column = {m[channel], m[3 + channel], m[6 + channel]};
    Value* term = b.Op("Mul", {b.Slice(x, kChannelAxis, channel, 1), Floats(b, column, 3)});
    sum = sum == nullptr ? term : b.Op("Add", {sum, term});
  }
  x = b.Op("Floor", {b.Op("Mul", {sum, b.Scalar(DataType::kFloat, 1.0 / 256)})});
  if (!from_yuv) x = b.Op("Add", {x, Floats(b, config_.output_bias, 3)});
  return b.Op("Minimum", {b.Op("Relu", {x}), b.Scalar(DataType::kFloat, 255)});
}

Value* Aipp::Pad(Builder& b, Value* x) const {
  for (const size_t axis : {1, 2}) {
    const Extent& extent = axis == 1 ? rows_ : columns_;
    const auto border = [&](int64_t size) {
      Dims dims = x->dims();
      dims[axis] = size;
      return b.BroadcastTo(b.Scalar(DataType::kFloat, config_.pad_value), dims);
    };
    if (extent.before + extent.after > 0)
      x = b.Concat({border(extent.before), x, border(extent.after)}, axis);
  }
  return x;
}

void Aipp::RestateChecks() const {
  const auto restate = [&](Expr symbol) {
    return symbol == replaced_height_ ? rows_.kept : symbol;
  };
  std::vector<Check> checks = input_.graph().checks();
  for (Check& check : checks) {
    check.condition = Substitute(check.condition, restate);
    for (Expr& value : check.values) value = Substitute(value, restate);
  }
  input_.graph().SetChecks(std::move(checks));
}

Value* Aipp::Build() const {
  if (replaced_height_) RestateChecks();
  Builder b(input_.graph());
  Value* x = Decode(b);
  if (config_.convert_colors) x = ConvertColors(b, x);
  x = b.Slice(x, kChannelAxis, 0, channels_);
  AippConfig::PerChannel offset = config_.mean;
  for (size_t i = 0; i < offset.size(); ++i) offset[i] += config_.min[i];
  x = b.Op("Mul",
           {b.Op("Sub", {x, Floats(b, offset, channels_)}), Floats(b, config_.scale, channels_)});
  x = Saturated(b, Pad(b, x), dtype_);
  return channels_last_ ? x : b.Transpose(x, {0, 3, 1, 2});
}

}  // namespace ge
