// The steps that treat each row by itself: softmax, norms and the rotary embedding.
#include <array>
#include <memory>

#include "runtime_rt2/cpu/dense/dense_kernels.h"
#include "runtime_rt2/cpu/dense/operands.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

// Calls body(row) for each row, on several threads if that pays.
template <class Body>
void ForEachRow(const StepData& data, int64_t rows, int64_t columns, const Body& body) {
  constexpr int64_t kElementsPerTask = 4096;
  if (columns == 0) return;
  data.pool.ParallelRanges(rows, DivideUp(kElementsPerTask, columns),
                           [&](int64_t begin, int64_t end, int /*worker*/) {
                             for (int64_t row = begin; row < end; ++row) body(row);
                           });
}

// A step whose output has the shape of input 0.
class RowStep : public Kernel {
 protected:
  void PrepareRows(const StepShapes& shapes) {
    Require(SameDims(shapes.inputs[0], shapes.outputs[0]), "an output shaped as the input");
    x_ = RequireRows(shapes.inputs[0]);
    y_ = RequireRows(shapes.outputs[0]);
  }

  int64_t columns() const { return x_.columns; }

  // Calls body(x, y) for each row.
  template <class Body>
  void RunRows(const StepData& data, const Body& body) const {
    ForEachRow(data, x_.rows, x_.columns, [&](int64_t row) {
      body(data.input<float>(0) + row * x_.stride, data.output<float>(0) + row * y_.stride);
    });
  }

 private:
  RowLayout x_;
  RowLayout y_;
};

class Softmax final : public RowStep {
 public:
  size_t Prepare(const StepShapes& shapes) override {
    RequireOperands(shapes, 1, 1);
    PrepareRows(shapes);
    return 0;
  }

  void Run(const StepData& data) override {
    const auto softmax = RT2_DISPATCH(kRowKernels).softmax;
    RunRows(data, [&](const float* x, float* y) { softmax({.x = x, .y = y, .size = columns()}); });
  }

  std::string_view name() const override { return "Softmax"; }
};

class Normalize final : public RowStep {
 public:
  Normalize(float epsilon, bool center) : epsilon_(epsilon), center_(center) {}

  size_t Prepare(const StepShapes& shapes) override {
    RequireInputs(shapes, 3, 1);
    PrepareRows(shapes);
    RequireOptionalVector(shapes.inputs[1], columns());
    RequireOptionalVector(shapes.inputs[2], columns());
    return 0;
  }

  void Run(const StepData& data) override {
    const auto normalize = RT2_DISPATCH(kRowKernels).normalize;
    const Normalization how = {data.input<float>(1), data.input<float>(2), epsilon_, center_};
    RunRows(data, [&](const float* x, float* y) { normalize(how, x, columns(), y); });
  }

  std::string_view name() const override { return center_ ? "LayerNorm" : "RmsNorm"; }

 private:
  float epsilon_;
  bool center_;
};

class Rotary final : public Kernel {
 public:
  size_t Prepare(const StepShapes& shapes) override {
    RequireOperands(shapes, 3, 1);
    operands_ = {shapes.inputs[0], shapes.inputs[1], shapes.inputs[2], shapes.outputs[0]};
    for (const Operand& operand : operands_) {
      Require(operand.dtype == DataType::kFloat && operand.rank() == 4 &&
                  SameDims(operand, operands_[0]) && operand.dims[3] % 2 == 0,
              "float32 operands of one shape, with rows of an even length");
      RequireContiguousLastAxis(operand);
    }
    return 0;
  }

  void Run(const StepData& data) override {
    const auto rotate = RT2_DISPATCH(kRowKernels).rotate;
    const std::span<const int64_t> dims = operands_[0].dims;
    ForEachRow(data, dims[0] * dims[2], dims[1] * dims[3], [&](int64_t token) {
      const int64_t batch = token / dims[2];
      const int64_t position = token % dims[2];
      for (int64_t head = 0; head < dims[1]; ++head) {
        const auto offset = [&](size_t operand) {
          const std::span<const int64_t> strides = operands_[operand].strides;
          return batch * strides[0] + head * strides[1] + position * strides[2];
        };
        rotate(data.input<float>(0) + offset(0), data.input<float>(1) + offset(1),
               data.input<float>(2) + offset(2), dims[3], data.output<float>(0) + offset(3));
      }
    });
  }

  std::string_view name() const override { return "Rotary"; }

 private:
  std::array<Operand, 4> operands_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSoftmax() { return std::make_unique<Softmax>(); }

std::unique_ptr<Kernel> MakeNormalize(float epsilon, bool center) {
  return std::make_unique<Normalize>(epsilon, center);
}

std::unique_ptr<Kernel> MakeRotary() { return std::make_unique<Rotary>(); }

}  // namespace rt2
