#include "runtime_rt2/cpu/gemm/problem.h"

#include <algorithm>
#include <utility>

#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/encodings/scaled_panels.h"

namespace rt2 {
namespace {

// Rounded rows are moved as words.
constexpr DataType kWord = DataType::kInt32;
int64_t RoundedWords(int64_t depth) { return RoundedBytes(depth) / int64_t{sizeof(int32_t)}; }

// The distance between pixels, if each output pixel reads just the input pixel of its number.
std::optional<int64_t> PointwiseStride(const Window& window) {
  int64_t pixels = 1;
  int64_t stride = window.image_stride;
  for (size_t i = window.axes.size(); i-- > 0;) {
    const WindowAxis& axis = window.axes[i];
    if (axis.kernel != 1 || axis.stride != 1 || axis.pad != 0 || axis.inputs != axis.outputs)
      return {};
    if (axis.inputs <= 1) continue;
    if (pixels == 1) stride = axis.input_stride;
    if (axis.input_stride != stride * pixels) return {};
    pixels *= axis.inputs;
  }
  if (window.images > 1 && window.image_stride != stride * pixels) return {};
  return stride;
}

// The same, if each reads one stretch of memory, as an unpadded filter does along a single line.
std::optional<int64_t> LineStride(const Window& window) {
  const WindowAxis& width = window.width();
  const WindowAxis& height = window.height();
  const bool one_line = window.images == 1 && window.flat() && height.kernel == 1 &&
                        height.inputs == 1 && height.outputs == 1 && height.pad == 0;
  if (!one_line || width.dilation != 1 || width.input_stride != window.channels || width.pad != 0 ||
      width.InputAt(width.outputs - 1, width.kernel - 1) >= width.inputs)
    return {};
  return width.stride * window.channels;
}

StridedMatrix StridesOf(DataType dtype, int64_t row_stride, int64_t column_stride) {
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  return {nullptr, size, row_stride * size, column_stride * size};
}

StridedMatrix StridesOf(const Operand& matrices) {
  return StridesOf(matrices.dtype, matrices.strides[matrices.rank() - 2], matrices.strides.back());
}

}  // namespace

StridedMatrix MatrixOf(const Operand& operand, const std::byte* data, int64_t batch) {
  StridedMatrix matrix = StridesOf(operand);
  matrix.data = data + BatchOffset(operand, batch) * matrix.element_size;
  return matrix;
}

GemmActivations GemmActivations::OfMatrices(const Operand& a) {
  if (a.rounded) {
    GemmActivations activations;
    activations.strides_ = StridesOf(kWord, RoundedWords(a.dims.back()), 1);
    activations.rounded_rows_ = a.dims[a.rank() - 2];
    activations.rounded_ = true;
    return activations;
  }
  GemmActivations activations;
  activations.strides_ = StridesOf(a);
  activations.matrices_ = a;
  return activations;
}

GemmActivations GemmActivations::OfRows(const Operand& a) {
  GemmActivations activations;
  activations.strides_ = StridesOf(a.dtype, RowLayoutOf(a).stride, 1);
  return activations;
}

GemmActivations GemmActivations::OfImage(DataType dtype, const Window& window, int64_t groups) {
  GemmActivations activations;
  Window& of_group = activations.window_.emplace(window);
  of_group.channels /= groups;
  std::optional<int64_t> stride = PointwiseStride(of_group);
  if (!stride) stride = LineStride(of_group);
  activations.strides_ = StridesOf(dtype, stride.value_or(0), 1);
  activations.needs_im2col_ = !stride;
  return activations;
}

GemmActivations GemmActivations::OfRoundedImage(Window window, int64_t groups) {
  const int64_t channels = std::exchange(window.channels, RoundedWords(window.channels));
  window.image_stride = window.image_stride / channels * window.channels;
  for (WindowAxis& axis : window.axes)
    axis.input_stride = axis.input_stride / channels * window.channels;
  GemmActivations activations = OfImage(kWord, window, groups);
  activations.rounded_ = true;
  return activations;
}

ImageGroup GemmActivations::Group(const GemmData& data, int64_t group) const {
  const auto& dequantization = data.epilogue.dequantization;
  const int64_t size = strides_.element_size;
  return {.data = data.a == nullptr ? nullptr : data.a + group * window_->channels * size,
          .element_size = size,
          .channels = window_->channels,
          .padding = std::byte{dequantization ? dequantization->x_zero : uint8_t{0}}};
}

ConstAnyRows GemmActivations::Block(const GemmData& data, int64_t batch, Range rows, Range depth,
                                    bool may_stay, AnyRows space) const {
  ConstAnyRows block = space;
  if (rounded_) depth = {RoundedWords(depth.begin), RoundedWords(depth.end)};
  if (needs_im2col_) {
    Im2col(*window_, Group(data, batch), rows, depth, space);
  } else {
    StridedMatrix matrix = strides_;
    matrix.data = window_ ? Group(data, batch).data : data.a;
    if (matrices_.present()) matrix.data += BatchOffset(matrices_, batch) * matrix.element_size;
    matrix = matrix.At(batch * rounded_rows_ + rows.begin, depth.begin);
    if (may_stay && matrix.has_contiguous_rows()) {
      block = {matrix.data, matrix.row_stride};
    } else {
      CopyMatrix(matrix, rows.size(), depth.size(), space);
    }
  }
  if (!data.a_gate) return block;
  ApplyGate(data.a_gate, block.As<float>(), rows, depth, space.As<float>());
  return space;
}

void GemmActivations::ApplyGate(ConstRows gate, ConstRows block, Range rows, Range depth,
                                Rows to) const {
  const int64_t pixels = window_->output_pixels() / window_->images;
  for (int64_t first = rows.begin; first < rows.end;) {
    const int64_t image = first / pixels;
    const int64_t count = std::min(rows.end, (image + 1) * pixels) - first;
    RT2_DISPATCH(kEpilogueKernels)
        .multiply(block.At(first - rows.begin, 0), {gate.row(image) + depth.begin, 0}, count,
                  depth.size(), to.At(first - rows.begin, 0));
    first += count;
  }
}

GemmWeights::GemmWeights(const Operand& b, bool transposed) : operand_(b), transposed_(transposed) {
  if (b.encoding == Encoding::kPlain) return;
  if (ScaledFormatOf(b.encoding) != nullptr) widen_ = SelectWidening(b.encoding);
  const MatrixShape shape = MatrixShape::Of(b.dims);
  const int64_t panels = shape.count * PanelCount(shape.columns);
  bytes_ = EncodedBytes(b.encoding, b.dtype, b.dims);
  batch_panels_ = shape.count > 1 ? PanelCount(shape.columns) : 0;
  panel_bytes_ = PanelBytes(b.encoding, b.dtype, shape.depth);
  unit_bytes_ = PanelBytes(b.encoding, b.dtype, kDepthUnit);
  trailer_offset_ = panels * panel_bytes_;
  trailer_bytes_ = panels > 0 ? (bytes_ - trailer_offset_) / panels : 0;
}

void GemmWeights::Locate(const std::byte* data, int64_t batch, int64_t row, int64_t column,
                         GemmBlock& block) const {
  block.b = PanelsAt(data, batch, row, column);
  block.b_trailer = TrailerAt(data, batch, column);
}

AnyPanels GemmWeights::InFloat32(const std::byte* data, const MatrixBlock& block,
                                 std::byte* space) const {
  if (!widens()) return PanelsAt(data, block.matrix, block.rows.begin, block.columns.begin);
  GemmBlock narrow = {.depth = block.rows.size(), .columns = block.columns.size()};
  Locate(data, block.matrix, block.rows.begin, block.columns.begin, narrow);
  const AnyRows wide = {space, narrow.depth * kPanelWidth * int64_t{sizeof(float)}};
  widen_(narrow, wide.As<float>());
  return {wide.data, wide.stride};
}

// A stored panel has 16 steps of this product's depth, for each of its columns.
void GemmWeights::PackTransposed(const std::byte* data, Range depth, Range columns,
                                 AnyRows to) const {
  constexpr int64_t kColumnsAtOnce = 16 * kPanelWidth;
  alignas(kCacheLine) float widened[kColumnsAtOnce * kPanelWidth];
  for (int64_t step = depth.begin; step < depth.end; step += kPanelWidth) {
    const Range steps = {step, std::min(depth.end, step + kPanelWidth)};
    for (int64_t column = columns.begin; column < columns.end; column += kColumnsAtOnce) {
      const Range part = {column, std::min(columns.end, column + kColumnsAtOnce)};
      const AnyPanels stored =
          InFloat32(data, {0, part, steps}, reinterpret_cast<std::byte*>(widened));
      PackPanels(StridedMatrix::Of(reinterpret_cast<const float*>(stored.data), 1, kPanelWidth),
                 steps.size(), part.size(),
                 to.At((column - columns.begin) / kPanelWidth,
                       (step - depth.begin) * kPanelWidth * sizeof(float)));
    }
  }
}

void GemmWeights::Fetch(const MicroKernel& kernel, const std::byte* data, int64_t batch,
                        int64_t row, int64_t column, std::byte* space, GemmBlock& block) const {
  const AnyRows packed = {space, block.depth * kPanelWidth * int64_t{sizeof(float)}};
  if (in_panels()) {
    Locate(data, batch, row, column, block);
    if (kernel.widen_weights == nullptr) return;
    const int64_t done = kernel.widen_weights(block, packed.As<float>());
    block.rows -= done;
    block.a = block.a.At(done, 0);
    block.c = block.c.At(done, 0);
    block.fused = block.fused.At(done, 0);
  } else if (transposed_) {
    PackTransposed(data, {row, row + block.depth}, {column, column + block.columns}, packed);
  } else {
    PackPanels(MatrixOf(operand_, data, batch).At(row, column), block.depth, block.columns, packed);
  }
  block.b = {packed.data, packed.stride};
}

}  // namespace rt2
