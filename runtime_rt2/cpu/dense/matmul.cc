// Matrix products in float32, bfloat16 and int16, and the packing of weights that are not constant.
#include <memory>

#include "runtime_rt2/cpu/dense/blocked_product.h"
#include "runtime_rt2/cpu/dense/dense_kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

StridedMatrix MatrixOf(const Operand& operand, const float* data, int64_t batch) {
  return {data + BatchOffset(operand, batch), operand.strides[operand.rank() - 2],
          operand.strides.back()};
}

class MatMul final : public Kernel, private ProductOperands {
 public:
  explicit MatMul(const EpilogueOptions& epilogue) : epilogue_(epilogue) {}

  size_t Prepare(const StepShapes& shapes) override {
    RequireInputs(shapes, Epilogue::kStepInputs, 2);
    a_ = shapes.inputs[0];
    b_ = shapes.inputs[1];
    packed_ = b_.encoding != Encoding::kPlain;
    const Operand& y = shapes.outputs[0];
    RequireProduct(a_, packed_ ? nullptr : &b_, y);
    epilogue_.Prepare(shapes);
    ProductShape shape = {BatchCount(y), y.dims[y.rank() - 2], a_.dims.back(), y.dims.back(),
                          y.dtype == DataType::kInt32 ? Numbers::kInt16Pairs : Numbers::kFloat32};
    if (packed_) shape.numbers = RequirePanels(b_, y.dtype, {}, shape);
    ScratchPlan scratch;
    product_ = BlockedProduct(shape, !packed_, shapes.threads, scratch);
    return scratch.bytes();
  }

  void Run(const StepData& data) override {
    a_data_ = data.input<float>(0);
    b_data_ = data.input<float>(1);
    output_ = epilogue_.Bind(data);
    product_.Run(*this, data);
  }

  std::string_view name() const override {
    if (b_.encoding == Encoding::kBfloat16Panels) return "MatMulBfloat16";
    return b_.dtype == DataType::kInt32 ? "MatMulInt16" : "MatMul";
  }
  double flops() const override {
    return (b_.dtype == DataType::kInt32 ? 4 : 2) * product_.shape().multiply_adds();
  }

 private:
  ConstRows Left(int64_t batch, Range rows, Range depth, Rows space) const override {
    const StridedMatrix block = MatrixOf(a_, a_data_, batch).At(rows.begin, depth.begin);
    if (block.column_stride == 1) return {block.data, block.row_stride};
    CopyMatrix(block, rows.size(), depth.size(), space);
    return space;
  }

  Panels Right(int64_t batch, Range depth, Range columns, float* space) const override {
    if (packed_) return PanelsAt(b_data_, product_.shape(), depth.begin, columns.begin);
    return PackPanels(MatrixOf(b_, b_data_, batch).At(depth.begin, columns.begin), depth.size(),
                      columns.size(), space);
  }

  Destination Output(int64_t batch) const override {
    return output_.At(batch * product_.shape().rows, 0);
  }

  bool packed_ = false;
  Epilogue epilogue_;
  Operand a_;
  Operand b_;
  BlockedProduct product_;
  const float* a_data_ = nullptr;
  const float* b_data_ = nullptr;
  Destination output_;
};

class PanelPacker final : public Kernel {
 public:
  size_t Prepare(const StepShapes& shapes) override {
    RequireOperands(shapes, 1, 1);
    x_ = shapes.inputs[0];
    Require(x_.dtype == DataType::kFloat && x_.rank() == 3, "float32 matrices to pack");
    RequireEncoded(shapes.outputs[0], Encoding::kPanels, DataType::kFloat,
                   {x_.dims[0], x_.dims[1], x_.dims[2]});
    return 0;
  }

  void Run(const StepData& data) override {
    if (x_.ElementCount() == 0) return;
    const int64_t depth = x_.dims[1];
    const int64_t panels = PanelCount(x_.dims[2]);
    data.pool.ParallelFor(x_.dims[0] * panels, [&](int64_t task, int /*worker*/) {
      const int64_t column = task % panels * kPanelWidth;
      PackPanels(MatrixOf(x_, data.input<float>(0), task / panels).At(0, column), depth,
                 std::min(kPanelWidth, x_.dims[2] - column),
                 data.output<float>(0) + task * depth * kPanelWidth);
    });
  }

  std::string_view name() const override { return "PackPanels"; }

 private:
  Operand x_;
};

}  // namespace

std::unique_ptr<Kernel> MakeMatMul(const EpilogueOptions& epilogue) {
  return std::make_unique<MatMul>(epilogue);
}

std::unique_ptr<Kernel> MakePackPanels() { return std::make_unique<PanelPacker>(); }

}  // namespace rt2
