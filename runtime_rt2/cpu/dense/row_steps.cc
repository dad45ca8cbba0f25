// The steps that treat each row by itself: norms and the rotary embedding.
#include <algorithm>
#include <array>
#include <memory>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/rounding.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

constexpr int64_t kElementsPerTask = 4096;

// Calls body(row) for each row, on several threads if that pays.
template <class Body>
void ForEachRow(const StepData& data, int64_t rows, int64_t columns, const Body& body) {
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

  // The same where y is rounded. That many rows of floats pass through scratch memory at once.
  int64_t RowsRoundedTogether() const { return DivideUp(kElementsPerTask, x_.columns); }
  template <class Body>
  void RunAndRoundRows(const StepData& data, const Body& body) const {
    const auto round_rows = RT2_DISPATCH(kRoundingKernels).round_rows;
    const ConstRows x = {data.input<float>(Step::kX), x_.stride};
    const AnyRows y = {data.output<std::byte>(Step::kY), RoundedBytes(x_.columns)};
    const int64_t height = RowsRoundedTogether();
    data.pool.ParallelRanges(x_.rows, height, [&](int64_t begin, int64_t end, int worker) {
      const Rows floats = {reinterpret_cast<float*>(data.ScratchOf(worker)), x_.columns};
      for (int64_t first = begin; first < end; first += height) {
        const int64_t rows = std::min(height, end - first);
        for (int64_t row = 0; row < rows; ++row) body(x.row(first + row), floats.row(row));
        round_rows(floats, rows, x_.columns, y.At(first, 0));
      }
    });
  }

 private:
  RowLayout x_;
  RowLayout y_;
};

class Normalize final : public RowStep {
  using Step = contract::Normalize;

 public:
  Normalize(float epsilon, bool center) : epsilon_(epsilon), center_(center) {}

  size_t Prepare(const StepShapes& shapes) override {
    PrepareRows(shapes);
    rounds_ = shapes[Step::kY].rounded;
    return rounds_ ? ScratchSize({RowsRoundedTogether(), columns(), sizeof(float)}) : 0;
  }

  void Run(const StepData& data) override {
    const auto normalize = RT2_DISPATCH(kRowKernels).normalize;
    const Normalization how = {data.input<float>(Step::kScale), data.input<float>(Step::kShift),
                               epsilon_, center_};
    const auto body = [&](const float* x, float* y) { normalize(how, x, columns(), y); };
    rounds_ ? RunAndRoundRows(data, body) : RunRows(data, body);
  }

  std::string_view name() const override { return center_ ? "LayerNorm" : "RmsNorm"; }

 private:
  float epsilon_;
  bool center_;
  bool rounds_ = false;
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
std::unique_ptr<Kernel> MakeKernel(const fb::Normalize& op) {
  return std::make_unique<Normalize>(op.epsilon(), op.center());
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Rotary& /*op*/) {
  return std::make_unique<Rotary>();
}

}  // namespace rt2
