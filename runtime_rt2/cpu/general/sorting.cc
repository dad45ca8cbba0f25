// TopK and Unique. Both sort integer keys, so only the making of keys depends on the type.
#include <algorithm>
#include <array>
#include <bit>
#include <compare>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <utility>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/fold.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/cpu/general/loop_nest.h"

namespace rt2 {
namespace {

// Keys have the order of their values. The zeros are equal, and NaN is above all.
template <class Wide>
uint64_t SortKey(Wide value) {
  constexpr uint64_t kSign = uint64_t{1} << 63U;
  if constexpr (std::is_floating_point_v<Wide>) {
    if (IsNan(value)) return ~uint64_t{0};
    const auto bits = std::bit_cast<uint64_t>(value + 0.0);
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<Wide> ? kSign : 0);
  }
}

using KeyMaker = void (*)(const std::byte* first, int64_t step, int64_t count, uint64_t* keys);

KeyMaker KeyMakerFor(DataType dtype) {
  return VisitElementType(dtype, []<class T>(T) -> KeyMaker {
    return [](const std::byte* first, int64_t step, int64_t count, uint64_t* keys) {
      for (int64_t i = 0; i < count; ++i)
        keys[i] = SortKey<WideType<T>>(ValueAt<T>(first + i * step));
    };
  });
}

class TopKKernel final : public Kernel {
  using Step = contract::TopK;

 public:
  explicit TopKKernel(const fb::TopK& op) : flip_(op.largest() ? ~uint64_t{0} : 0) {}

  size_t Prepare(const StepShapes& shapes) override {
    const std::array operands{shapes[Step::kX], shapes[Step::kValues], shapes[Step::kIndices]};
    const auto& [x, values, indices] = operands;
    const size_t axis = x.rank() - 1;
    length_ = x.dims[axis];
    k_ = values.dims[axis];
    for (size_t i = 0; i < operands.size(); ++i) steps_[i] = StepInBytes(operands[i], axis);
    element_size_ = SizeOf(x.dtype);
    make_keys_ = KeyMakerFor(x.dtype);
    constexpr int64_t kLeastLengthPerResult = 16;
    skips_ = x.dtype == DataType::kFloat && steps_[0] == sizeof(float) &&
             length_ / kLeastLengthPerResult >= k_;
    lines_.Reset(operands, LoopNest::Order::kFastest, /*cost=*/8 * length_, ~(1U << axis));
    return 2 * k_ * sizeof(Candidate);
  }

  void Run(const StepData& data) override {
    if (k_ == 0) return;
    const auto sort_line = [&](const std::array<std::byte*, 3>& at, int worker) {
      auto* best = reinterpret_cast<Candidate*>(data.ScratchOf(worker));
      const int64_t count = skips_ ? GatherBySkipping(at[0], best) : GatherInBatches(at[0], best);
      std::sort(best, best + count);
      for (int64_t i = 0; i < k_; ++i) {
        std::memmove(at[1] + i * steps_[1], at[0] + best[i].second * steps_[0], element_size_);
        StoreAt<int64_t>(at[2] + i * steps_[2], best[i].second);
      }
    };
    lines_.ForEachPosition<3>(
        data.pool,
        {data.inputs[Step::kX], data.outputs[Step::kValues], data.outputs[Step::kIndices]},
        sort_line);
  }

  std::string_view name() const override { return "TopK"; }

 private:
  using Candidate = std::pair<uint64_t, int64_t>;  // Key and position; the least is the best.

  // Gathers 2 k candidates and then keeps the better half, so most elements cost one comparison.
  // Returns the count of candidates, among which are the best k.
  int64_t GatherInBatches(const std::byte* line, Candidate* best) const {
    std::array<uint64_t, 256> keys;
    uint64_t worst_kept = ~uint64_t{0};
    int64_t count = 0;
    for (int64_t first = 0; first < length_; first += std::ssize(keys)) {
      const int64_t batch = std::min<int64_t>(std::ssize(keys), length_ - first);
      make_keys_(line + first * steps_[0], steps_[0], batch, keys.data());
      for (int64_t i = 0; i < batch; ++i) {
        const uint64_t key = keys[i] ^ flip_;
        if (key >= worst_kept && count >= k_) continue;
        best[count++] = {key, first + i};
        if (count < 2 * k_) continue;
        std::nth_element(best, best + k_ - 1, best + count);
        worst_kept = best[k_ - 1].first;
        count = k_;
      }
    }
    return count;
  }

  // For a few of many floats: a vector search passes over those that cannot beat the worst of k,
  // which is on top of a heap.
  int64_t GatherBySkipping(const std::byte* line, Candidate* best) const {
    const auto* x = reinterpret_cast<const float*>(line);
    const auto count_below = RT2_DISPATCH(kFoldKernels).count_below;
    const float sign = flip_ != 0 ? 1 : -1;
    const auto candidate = [&](int64_t i) { return Candidate{SortKey<double>(x[i]) ^ flip_, i}; };
    for (int64_t i = 0; i < k_; ++i) best[i] = candidate(i);
    std::make_heap(best, best + k_);
    for (int64_t i = k_; i < length_; ++i) {
      const float worst = sign * x[best[0].second];
      if (sign * x[i] < worst) i += count_below(x + i, length_ - i, sign, worst);
      if (i == length_ || candidate(i).first >= best[0].first) continue;
      std::pop_heap(best, best + k_);
      best[k_ - 1] = candidate(i);
      std::push_heap(best, best + k_);
    }
    return k_;
  }

  uint64_t flip_;
  bool skips_ = false;
  int64_t length_ = 0;
  int64_t k_ = 0;
  std::array<int64_t, 3> steps_{};
  size_t element_size_ = 0;
  KeyMaker make_keys_ = nullptr;
  LoopNest lines_;
};

class UniqueKernel final : public Kernel {
  using Step = contract::Unique;

 public:
  explicit UniqueKernel(const fb::Unique& op) : sorted_(op.sorted()) {}

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& x = shapes[Step::kX];
    rows_ = x.dims[0];
    width_ = rows_ > 0 ? x.ElementCount() / rows_ : 0;
    strides_ = {shapes[Step::kFirst].strides[0], shapes[Step::kInverse].strides[0],
                shapes[Step::kOccurrences].strides[0]};
    elements_.Reset(std::array{x}, LoopNest::Order::kRowMajor);
    make_keys_ = KeyMakerFor(x.dtype);
    return rows_ * ((width_ + 1) * sizeof(uint64_t) + sizeof(Group));
  }

  void Run(const StepData& data) override {
    auto* keys = reinterpret_cast<uint64_t*>(data.scratch);
    const std::span order(reinterpret_cast<int64_t*>(keys + rows_ * width_), rows_);
    auto* groups = reinterpret_cast<Group*>(order.data() + rows_);
    MakeKeys(data.inputs[Step::kX], keys);
    const int64_t count = FindGroups(keys, order, groups);
    if (!sorted_) std::ranges::sort(groups, groups + count, {}, &Group::first_row);
    for (int64_t g = 0; g < count; ++g) {
      data.output<int64_t>(Step::kFirst)[g * strides_[0]] = groups[g].first_row;
      for (const int64_t row : order.subspan(groups[g].begin, groups[g].size)) {
        data.output<int64_t>(Step::kInverse)[row * strides_[1]] = g;
      }
      data.output<int64_t>(Step::kOccurrences)[g * strides_[2]] = groups[g].size;
    }
    *data.output<int64_t>(Step::kCount) = count;
  }

  std::string_view name() const override { return "Unique"; }

 private:
  // A run of equal rows in the sorted order.
  struct Group {
    int64_t first_row, begin, size;
  };

  void MakeKeys(const std::byte* x, uint64_t* keys) const {
    for (int64_t plane = 0; plane < elements_.planes() && width_ > 0; ++plane) {
      const Tile tile = elements_.Plane(0, x, plane);
      for (int64_t row = 0; row < elements_.rows(); ++row, keys += elements_.columns()) {
        make_keys_(tile.at(row, 0), tile.column_step, elements_.columns(), keys);
      }
    }
  }

  int64_t FindGroups(const uint64_t* keys, std::span<int64_t> order, Group* groups) const {
    const auto compare = [&](int64_t a, int64_t b) {
      return std::lexicographical_compare_three_way(keys + a * width_, keys + (a + 1) * width_,
                                                    keys + b * width_, keys + (b + 1) * width_);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int64_t a, int64_t b) {
      const auto ordering = compare(a, b);
      return std::is_eq(ordering) ? a < b : std::is_lt(ordering);
    });
    int64_t count = 0;
    for (int64_t i = 0; i < rows_; ++i) {
      if (i == 0 || std::is_neq(compare(order[i - 1], order[i])))
        groups[count++] = {order[i], i, 0};
      ++groups[count - 1].size;
    }
    return count;
  }

  bool sorted_;
  int64_t rows_ = 0;
  int64_t width_ = 0;
  std::array<int64_t, 3> strides_{};
  KeyMaker make_keys_ = nullptr;
  LoopNest elements_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::TopK& op) {
  return std::make_unique<TopKKernel>(op);
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Unique& op) {
  return std::make_unique<UniqueKernel>(op);
}

}  // namespace rt2
