// The steps that treat each row by itself: softmax, norms and the rotary embedding.
#include <array>
#include <memory>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/general/kernels.h"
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

// A step whose y has the shape of its x.
class RowStep : public Kernel {
  using Step = contract::RowTransform;

 protected:
  void PrepareRows(const StepShapes& shapes) {
    x_ = RowLayoutOf(shapes[Step::kX]);
    y_ = RowLayoutOf(shapes[Step::kY]);
  }

  int64_t columns() const { return x_.columns; }

  // Calls body(x, y) for each row.
  template <class Body>
  void RunRows(const StepData& data, const Body& body) const {
    ForEachRow(data, x_.rows, x_.columns, [&](int64_t row) {
      body(data.input<float>(Step::kX) + row * x_.stride,
           data.output<float>(Step::kY) + row * y_.stride);
    });
  }

 private:
  RowLayout x_;
  RowLayout y_;
};

class Softmax final : public RowStep {
 public:
  size_t Prepare(const StepShapes& shapes) override {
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
  using Step = contract::Normalize;

 public:
  Normalize(float epsilon, bool center) : epsilon_(epsilon), center_(center) {}

  size_t Prepare(const StepShapes& shapes) override {
    PrepareRows(shapes);
    return 0;
  }

  void Run(const StepData& data) override {
    const auto normalize = RT2_DISPATCH(kRowKernels).normalize;
    const Normalization how = {data.input<float>(Step::kScale), data.input<float>(Step::kShift),
                               epsilon_, center_};
    RunRows(data, [&](const float* x, float* y) { normalize(how, x, columns(), y); });
  }

  std::string_view name() const override { return center_ ? "LayerNorm" : "RmsNorm"; }

 private:
  float epsilon_;
  bool center_;
};

class Rotary final : public Kernel {
  using Step = contract::Rotary;

 public:
  size_t Prepare(const StepShapes& shapes) override {
    operands_ = {shapes[Step::kX], shapes[Step::kCos], shapes[Step::kSin], shapes[Step::kY]};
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
        rotate(data.input<float>(Step::kX) + offset(0), data.input<float>(Step::kCos) + offset(1),
               data.input<float>(Step::kSin) + offset(2), dims[3],
               data.output<float>(Step::kY) + offset(3));
      }
    });
  }

  std::string_view name() const override { return "Rotary"; }

 private:
  std::array<Operand, 4> operands_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Softmax& /*op*/) {
  return std::make_unique<Softmax>();
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Normalize& op) {
  return std::make_unique<Normalize>(op.epsilon(), op.center());
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Rotary& /*op*/) {
  return std::make_unique<Rotary>();
}

}  // namespace rt2
