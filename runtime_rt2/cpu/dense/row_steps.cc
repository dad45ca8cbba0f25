// The steps that treat each row by itself: norms and the rotary embedding.
#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <utility>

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

class Normalize final : public Kernel {
  using Step = contract::Normalize;

 public:
  Normalize(float epsilon, bool center) : epsilon_(epsilon), center_(center) {}

  size_t Prepare(const StepShapes& shapes) override {
    x_ = RowLayoutOf(shapes[Step::kX]);
    y_ = RowLayoutOf(shapes[Step::kY]);
    rounds_ = shapes[Step::kY].rounded;
    return rounds_ ? ScratchSize({RowsAtOnce(), x_.columns, sizeof(float)}) : 0;
  }

  void Run(const StepData& data) override {
    if (x_.columns == 0) return;
    const auto normalize = RT2_DISPATCH(kRowKernels).normalize;
    const Normalization how = {data.input<float>(Step::kScale), data.input<float>(Step::kShift),
                               epsilon_, center_};
    const ConstRows x = {data.input<float>(Step::kX), x_.stride};
    const int64_t height = RowsAtOnce();
    data.pool.ParallelRanges(x_.rows, height, [&](int64_t begin, int64_t end, int worker) {
      if (!rounds_) {
        const Rows y = {data.output<float>(Step::kY), y_.stride};
        return normalize(how, x.At(begin, 0), end - begin, x_.columns, y.At(begin, 0));
      }
      const AnyRows y = {data.output<std::byte>(Step::kY), RoundedBytes(x_.columns)};
      const Rows floats = {reinterpret_cast<float*>(data.ScratchOf(worker)), x_.columns};
      for (int64_t first = begin; first < end; first += height) {
        const int64_t rows = std::min(height, end - first);
        normalize(how, x.At(first, 0), rows, x_.columns, floats);
        RT2_DISPATCH(kRoundingKernels).round_rows(floats, rows, x_.columns, y.At(first, 0));
      }
    });
  }

  std::string_view name() const override { return center_ ? "LayerNorm" : "RmsNorm"; }

 private:
  // Where y is rounded, so many rows of floats pass through scratch memory together.
  int64_t RowsAtOnce() const {
    return std::bit_floor<uint64_t>(DivideUp(kElementsPerTask, x_.columns));
  }

  RowLayout x_;
  RowLayout y_;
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
      const auto heads = [&]<class T>(T* origin, size_t operand) {
        const std::span<const int64_t> strides = operands_[operand].strides;
        return std::pair(origin + batch * strides[0] + position * strides[2], strides[1]);
      };
      const auto [x, x_step] = heads(data.input<float>(Step::kX), 0);
      const auto [cos, cos_step] = heads(data.input<float>(Step::kCos), 1);
      const auto [sin, sin_step] = heads(data.input<float>(Step::kSin), 2);
      const auto [y, y_step] = heads(data.output<float>(Step::kY), 3);
      for (int64_t head = 0, count = dims[1], size = dims[3]; head < count; ++head)
        rotate(x + head * x_step, cos + head * cos_step, sin + head * sin_step, size,
               y + head * y_step);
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
