// Convolution of floats, as one matrix product for each group or by Winograd's algorithm.
#include <algorithm>
#include <memory>
#include <optional>

#include "runtime_rt2/cpu/dense/blocked_product.h"
#include "runtime_rt2/cpu/dense/dense_kernels.h"
#include "runtime_rt2/cpu/dense/patches.h"
#include "runtime_rt2/cpu/dense/small_integers.h"
#include "runtime_rt2/cpu/dense/winograd.h"

namespace rt2 {
namespace {

constexpr size_t kGate = Epilogue::kStepInputs;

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

// The same, if each reads one run of memory, as an unpadded filter does along a single line.
std::optional<int64_t> LineStride(const Window& window, int64_t channels) {
  const WindowAxis& width = window.width();
  const WindowAxis& height = window.height();
  const bool one_line = window.images == 1 && window.flat() && height.kernel == 1 &&
                        height.inputs == 1 && height.outputs == 1 && height.pad == 0;
  if (!one_line || width.dilation != 1 || width.input_stride != channels || width.pad != 0 ||
      width.InputAt(width.outputs - 1, width.kernel - 1) >= width.inputs)
    return {};
  return width.stride * channels;
}

class Conv final : public Kernel, private ProductOperands {
 public:
  Conv(const Window& window, const EpilogueOptions& epilogue, bool direct)
      : window_(window), epilogue_(epilogue), direct_(direct) {}

  size_t Prepare(const StepShapes& shapes) override {
    RequireInputs(shapes, kGate + 1, 2);
    window_.Prepare(shapes);
    Require(shapes.inputs[0].dtype == DataType::kFloat, "a float32 image");
    epilogue_.Prepare(shapes);
    const Operand& filter = shapes.inputs[1];
    const int64_t outputs = shapes.outputs[0].dims.back();
    const int64_t groups = RequireGroups(filter, window_.channels, outputs);
    group_inputs_ = window_.channels / groups;
    ProductShape shape = {groups, window_.output_pixels(), window_.taps() * group_inputs_,
                          outputs / groups};
    shape.numbers = RequirePanels(filter, DataType::kFloat, groups, shape);
    patch_stride_ = PointwiseStride(window_);
    if (!patch_stride_) patch_stride_ = LineStride(window_, group_inputs_);
    const Operand& gate = shapes.inputs[kGate];
    if (gate.present()) {
      RequireDense(gate, DataType::kFloat, {window_.images, window_.channels});
      Require(window_.taps() == 1 && groups == 1,
              "a gate only before a 1x1 convolution of one group");
    }

    filter_size_ = EncodedBytes(filter.encoding, filter.dtype, filter.dims) / sizeof(float);
    ScratchPlan scratch;
    product_ = BlockedProduct(shape, false, shapes.threads, scratch);
    winograd_.reset();
    Window of_group = window_;
    of_group.channels = group_inputs_;
    if (!direct_ && shape.numbers == Numbers::kFloat32 && Winograd::Pays(of_group, shape.columns))
      winograd_.emplace(of_group, shape.columns, groups, shapes.threads, scratch);
    return scratch.bytes();
  }

  void Run(const StepData& data) override {
    x_ = data.input<float>(0);
    gate_ = {data.input<float>(kGate), window_.channels};
    filter_ = PanelsAt(data.input<float>(1), product_.shape(), 0, 0);
    output_ = epilogue_.Bind(data);
    took_winograd_ = winograd_ && !AreSmallIntegers({filter_.data, filter_size_}) &&
                     winograd_->Run(x_, filter_, output_, data);
    if (!took_winograd_) product_.Run(*this, data);
  }

  std::string_view name() const override {
    if (product_.shape().numbers == Numbers::kBfloat16Weights) return "ConvBfloat16";
    return took_winograd_ ? "WinogradConv" : "Conv";
  }
  double flops() const override { return 2 * product_.shape().multiply_adds(); }

 private:
  ConstRows Left(int64_t group, Range rows, Range depth, Rows space) const override {
    const float* x = GroupOf(x_, group, group_inputs_);
    if (!patch_stride_) GatherPatches(window_, x, group_inputs_, rows, depth, space);
    const ConstRows block =
        patch_stride_ ? ConstRows{x, *patch_stride_}.At(rows.begin, depth.begin) : space;
    if (!gate_) return block;
    const int64_t pixels = window_.output_pixels() / window_.images;
    for (int64_t first = rows.begin; first < rows.end;) {
      const int64_t image = first / pixels;
      const int64_t count = std::min(rows.end, (image + 1) * pixels) - first;
      RT2_DISPATCH(kRowKernels)
          .multiply(block.At(first - rows.begin, 0), {gate_.row(image) + depth.begin, 0}, count,
                    depth.size(), space.At(first - rows.begin, 0));
      first += count;
    }
    return space;
  }

  Panels Right(int64_t group, Range depth, Range columns, float* /*space*/) const override {
    return PanelsAt(filter_.data, product_.shape(), depth.begin,
                    group * RoundUp(product_.shape().columns, kPanelWidth) + columns.begin);
  }

  Destination Output(int64_t group) const override {
    return output_.At(0, group * product_.shape().columns);
  }

  Window window_;
  Epilogue epilogue_;
  bool direct_;
  int64_t group_inputs_ = 0;
  size_t filter_size_ = 0;
  std::optional<int64_t> patch_stride_;  // If patches are read where they lie.
  BlockedProduct product_;
  std::optional<Winograd> winograd_;
  bool took_winograd_ = false;  // In the last run.
  const float* x_ = nullptr;
  ConstRows gate_;
  Panels filter_;
  Destination output_;
};

}  // namespace

std::unique_ptr<Kernel> MakeConv(const Window& window, const EpilogueOptions& epilogue,
                                 bool direct) {
  return std::make_unique<Conv>(window, epilogue, direct);
}

}  // namespace rt2
