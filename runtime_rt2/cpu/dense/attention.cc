// Attention for a block of queries at a time, so that the scores never leave the caches. Many
// keys are taken a span at a time, with an online softmax, so that scratch memory has a bound.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/cpu/general/fold.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

using Step = contract::Attention;
constexpr size_t kQueries = Step::kQ, kKeys = Step::kK, kValues = Step::kV, kBias = Step::kBias,
                 kKeep = Step::kKeep;

// The scores of a block stay in the L2 cache, and a panel of its values in L1.
constexpr int64_t kBlockQueries = 48;
constexpr int64_t kBlockKeys = 256;
// A span's packed keys and values stay in L2 while this many blocks of queries use them.
constexpr int64_t kSpanKeys = 512;
constexpr int64_t kBlocksPerPacking = 64;

// Keys that a mask hides are left out, if their weights are sure to be 0 and to multiply no NaN:
// all operands are moderate, so that no score comes near bridging the gap between these levels.
constexpr float kHiddenLevel = -1e30F;
constexpr float kVisibleLevel = -1e20F;
constexpr float kModerate = 1e6F;
constexpr int64_t kKeysAtOnce = 64;

bool IsModerate(const float* x, int64_t count) {
  const auto count_below = RT2_DISPATCH(kFoldKernels).count_below;
  return count_below(x, count, 1, kModerate) == count &&
         count_below(x, count, -1, kModerate) == count;
}

struct Head {
  int64_t batch;
  int64_t index;
};

struct QueryBlock {
  Head head;
  Range queries;
  RunningSoftmax* running;  // For each query. Null if the keys are one span.
};

template <class T>
RowsOf<T> RowsFor(const Operand& operand, T* data, Head head, int64_t first_row) {
  if (data == nullptr) return {};
  const std::span<const int64_t> strides = operand.strides;
  return {data + head.batch * strides[0] + head.index * strides[1] + first_row * strides[2],
          strides[2]};
}

// A mask may be transposed, or turn out to have one column for all keys.
template <class T>
const T* ContiguousRow(const Operand& mask, const T* row, Range keys, float* spare) {
  if (row == nullptr) return nullptr;
  row += keys.begin * mask.strides[3];
  if (mask.strides[3] == 1) return row;
  T* copy = reinterpret_cast<T*>(spare);
  for (int64_t key = 0; key < keys.size(); ++key) copy[key] = row[key * mask.strides[3]];
  return copy;
}

// A span's part of a row is too short for the hardware to fetch ahead. GCC drops a call that only
// prefetches, unless it is inlined.
template <class T>
[[gnu::always_inline]] inline void PrefetchMask(const Operand& mask, const T* row, Range keys) {
  constexpr int64_t kPerLine = 64 / sizeof(T);
  if (row == nullptr || mask.strides[3] != 1) return;
  for (int64_t key = keys.begin; key < keys.end; key += kPerLine)
    __builtin_prefetch(row + key, 0, 2);
}

class Attention final : public Kernel {
 public:
  Attention(float scale, float fill, bool guard_nan)
      : softmax_{.scale = scale, .fill = fill, .guard_nan = guard_nan} {}

  size_t Prepare(const StepShapes& shapes) override {
    inputs_ = shapes.inputs;
    y_ = shapes[Step::kY];
    blocks_ = DivideUp(y_.dims[2], kBlockQueries);
    spans_ = std::max<int64_t>(1, DivideUp(keys(), kSpanKeys));
    const int64_t span = Span(0).size();
    score_stride_ = RoundUp(span, kPanelWidth) | kPanelWidth;  // An odd number of cache lines.
    ScratchPlan scratch;
    key_panels_ = scratch.Add<float>(ScratchSize({RoundUp(span, kPanelWidth), key_size()}));
    value_panels_ = scratch.Add<float>(ScratchSize({span, RoundUp(value_size(), kPanelWidth)}));
    scores_ = scratch.Add<float>(std::min(y_.dims[2], kBlockQueries) * score_stride_);
    mask_rows_ = scratch.Add<float>(2 * score_stride_);
    if (spans_ > 1) running_ = scratch.Add<RunningSoftmax>(kBlocksPerPacking * kBlockQueries);
    return scratch.bytes();
  }

  void Run(const StepData& data) override {
    if (y_.ElementCount() == 0) return;
    const int64_t tasks = y_.dims[0] * y_.dims[1] * blocks_;
    const int64_t sharing =
        HeadsPerGroup() * blocks_;  // So many tasks in a row read the same keys.
    const auto grain = static_cast<int64_t>(kTaskWork * tasks / (flops() + 1)) + 1;
    data.pool.ParallelRanges(tasks, grain, [&](int64_t begin, int64_t end, int worker) {
      while (begin < end) {
        const int64_t next =
            std::min({end, RoundUp(begin + 1, sharing), begin + kBlocksPerPacking});
        RunTasks(data, {begin, next}, worker);
        begin = next;
      }
    });
  }

  std::string_view name() const override { return "Attention"; }

  double flops() const override {
    return 2.0 * y_.dims[0] * y_.dims[1] * y_.dims[2] * keys() * (key_size() + value_size());
  }

 private:
  int64_t keys() const { return inputs_[kKeys].dims[2]; }
  int64_t key_size() const { return inputs_[kKeys].dims[3]; }
  int64_t value_size() const { return y_.dims[3]; }
  int64_t HeadsPerGroup() const { return y_.dims[1] / inputs_[kKeys].dims[1]; }
  Head HeadOf(int64_t task) const {
    return {task / blocks_ / y_.dims[1], task / blocks_ % y_.dims[1]};
  }
  Head SharedBy(Head head) const { return {head.batch, head.index / HeadsPerGroup()}; }
  Range Span(int64_t index) const { return PartOf(keys(), spans_, index, kPanelWidth); }

  // The tasks share their keys. What each yields does not depend on which others are among them.
  void RunTasks(const StepData& data, Range tasks, int worker) const {
    auto* running = spans_ > 1 ? running_.For(data, worker) : nullptr;
    if (running != nullptr) std::fill_n(running, tasks.size() * kBlockQueries, RunningSoftmax());
    std::array<int64_t, kBlocksPerPacking> visible;
    bool earlier_are_moderate = true;
    for (int64_t index = 0; index < spans_; ++index) {
      const Range span = Span(index);
      Pack(data, SharedBy(HeadOf(tasks.begin)), span, worker);
      std::optional<bool> moderate;  // Of the keys and values so far, once that matters.
      for (int64_t i = 0; i < tasks.size(); ++i) {
        ThrowIfInterrupted();
        const int64_t task = tasks.begin + i;
        const QueryBlock block = {HeadOf(task), PartOf(y_.dims[2], blocks_, task % blocks_),
                                  running != nullptr ? running + i * kBlockQueries : nullptr};
        if (index == 0) visible[i] = VisibleKeys(data, block.head, block.queries);
        if (visible[i] < keys() && !moderate)
          moderate = earlier_are_moderate && PackedAreModerate(data, span, worker);
        const int64_t end = moderate.value_or(false) ? std::min(visible[i], span.end) : span.end;
        if (index == 0 || end > span.begin) Attend(data, block, span, end, worker);
      }
      earlier_are_moderate = moderate.value_or(true);
    }
  }

  void Pack(const StepData& data, Head head, Range span, int worker) const {
    const ConstRows k = RowsFor(inputs_[kKeys], data.input<float>(kKeys), head, span.begin);
    const ConstRows v = RowsFor(inputs_[kValues], data.input<float>(kValues), head, span.begin);
    PackPanels(StridedMatrix::Of(k.data, inputs_[kKeys].strides[3], k.stride), key_size(),
               span.size(), Rows{key_panels_.For(data, worker), key_size() * kPanelWidth});
    PackPanels(StridedMatrix::Of(v.data, v.stride, inputs_[kValues].strides[3]), span.size(),
               value_size(), Rows{value_panels_.For(data, worker), span.size() * kPanelWidth});
  }

  bool PackedAreModerate(const StepData& data, Range span, int worker) const {
    return std::abs(softmax_.scale) * static_cast<float>(key_size()) < kModerate &&
           IsModerate(key_panels_.For(data, worker),
                      RoundUp(span.size(), kPanelWidth) * key_size()) &&
           IsModerate(value_panels_.For(data, worker),
                      span.size() * RoundUp(value_size(), kPanelWidth));
  }

  // Whether the masks surely hide kKeysAtOnce keys from there on. It is only a shortcut.
  bool HidesRun(const float* bias, const uint8_t* keep, int64_t first) const {
    const auto bias_is_below = [&](float level) {
      return inputs_[kBias].strides[3] == 1 &&
             RT2_DISPATCH(kFoldKernels).count_below(bias + first, kKeysAtOnce, 1, level) ==
                 kKeysAtOnce;
    };
    if (keep == nullptr) return bias_is_below(kHiddenLevel);
    static constexpr std::array<uint8_t, kKeysAtOnce> kNoneKept = {};
    return softmax_.fill < 2 * kHiddenLevel && inputs_[kKeep].strides[3] == 1 &&
           std::equal(kNoneKept.begin(), kNoneKept.end(), keep + first) &&
           (bias == nullptr || bias_is_below(kModerate));
  }

  // How many leading keys these queries need. Causal and padding masks hide the last ones.
  int64_t VisibleKeys(const StepData& data, Head head, Range queries) const {
    const auto bias = RowsFor(inputs_[kBias], data.input<float>(kBias), head, 0);
    const auto keep = RowsFor(inputs_[kKeep], data.input<uint8_t>(kKeep), head, 0);
    if ((!bias && !keep) || key_size() == 0) return keys();
    const auto level = [&](int64_t query, int64_t key) {
      const bool kept = !keep || keep.row(query)[key * inputs_[kKeep].strides[3]] != 0;
      return (kept ? 0 : softmax_.fill) +
             (bias ? bias.row(query)[key * inputs_[kBias].strides[3]] : 0);
    };
    const ConstRows q = RowsFor(inputs_[kQueries], data.input<float>(kQueries), head, 0);
    int64_t visible = 0;
    for (int64_t query = queries.end; query-- > queries.begin;) {
      int64_t last = keys() - 1;
      while (last >= kKeysAtOnce &&
             HidesRun(bias.At(query, 0).data, keep.At(query, 0).data, last + 1 - kKeysAtOnce))
        last -= kKeysAtOnce;
      while (last > 0 && level(query, last) < kHiddenLevel) --last;
      visible = std::max(visible, RoundUp(last + 1, kPanelWidth));
      if (visible >= keys() || !(level(query, last) > kVisibleLevel) ||
          !IsModerate(q.row(query), key_size()))
        return keys();
    }
    return visible;
  }

  // Adds the keys of the packed span, up to `end`, to the block's results.
  void Attend(const StepData& data, const QueryBlock& block, Range span, int64_t end,
              int worker) const {
    const auto [head, queries, running] = block;
    const Range used = {span.begin, end};
    const RowKernels& row_kernels = RT2_DISPATCH(kRowKernels);
    const Rows scores = {scores_.For(data, worker), score_stride_};
    kernel_.multiply(
        {.a = RowsFor(inputs_[kQueries], data.input<float>(kQueries), head, queries.begin),
         .b = Panels{key_panels_.For(data, worker), key_size() * kPanelWidth},
         .c = scores,
         .rows = queries.size(),
         .depth = key_size(),
         .columns = RoundUp(used.size(), kPanelWidth)});
    const auto bias = RowsFor(inputs_[kBias], data.input<float>(kBias), head, queries.begin);
    const auto keep = RowsFor(inputs_[kKeep], data.input<uint8_t>(kKeep), head, queries.begin);
    float* spare = mask_rows_.For(data, worker);
    const Rows y = RowsFor(y_, data.output<float>(0), head, queries.begin);
    const bool adds = span.begin > 0, is_last = span.end == keys();
    SoftmaxRow row = softmax_;
    row.size = used.size();
    for (int64_t query = 0; query < queries.size(); ++query) {
      row.x = row.y = scores.row(query);
      row.bias = ContiguousRow(inputs_[kBias], bias.row(query), used, spare);
      row.keep = ContiguousRow(inputs_[kKeep], keep.row(query), used, spare + score_stride_);
      if (running != nullptr) {
        row.running = running + query;
        PrefetchMask(inputs_[kBias], bias.row(query + 1), used);
        PrefetchMask(inputs_[kKeep], keep.row(query + 1), used);
      }
      row_kernels.softmax(row);
      if (adds) {
        // A row of nothing but -infinity has no softmax, and only its last part can tell.
        const bool undefined = is_last && row.running->sum == 0 && !row.guard_nan;
        row_kernels.scale(undefined ? std::numeric_limits<float>::quiet_NaN() : row.running->carry,
                          value_size(), y.row(query));
      }
      if (running == nullptr && head.index + 1 < y_.dims[1])
        PrefetchToken(data, {head.batch, head.index + 1}, queries.begin + query);
    }
    Mix(scores, queries.size(), used.size(),
        {value_panels_.For(data, worker), span.size() * kPanelWidth}, y, adds);
  }

  void Mix(ConstRows weights, int64_t queries, int64_t visible, Panels values, Rows y,
           bool adds) const {
    const int64_t parts = std::max<int64_t>(1, DivideUp(visible, kBlockKeys));
    for (int64_t index = 0; index < parts; ++index) {
      const Range part = PartOf(visible, parts, index);
      kernel_.multiply({.a = weights.At(0, part.begin),
                        .b = values.At(part.begin, 0),
                        .c = y,
                        .rows = queries,
                        .depth = part.size(),
                        .columns = value_size(),
                        .fused = {.addend = adds || index > 0 ? y : Rows{}},
                        .upcoming = values.At(part.end, 0)});
    }
  }

  // The operands have just been computed, in part by other cores, and lie in short, scattered rows.
  void PrefetchToken(const StepData& data, Head head, int64_t token) const {
    for (const size_t input : {kQueries, kKeys, kValues}) {
      const Operand& operand = inputs_[input];
      const Head own = input == kQueries ? head : SharedBy(head);
      const float* row = RowsFor(operand, data.input<float>(input), own, token).data;
      for (int64_t i = 0; i < operand.dims[3]; i += kPanelWidth) __builtin_prefetch(row + i, 0, 2);
    }
  }

  const MicroKernel& kernel_ = SelectMicroKernel(DataType::kFloat, Encoding::kPanels);
  SoftmaxRow softmax_;
  std::span<const Operand> inputs_;
  Operand y_;
  int64_t blocks_ = 0;
  int64_t spans_ = 0;
  int64_t score_stride_ = 0;
  ScratchPart<float> key_panels_;
  ScratchPart<float> value_panels_;
  ScratchPart<float> scores_;
  ScratchPart<float> mask_rows_;
  ScratchPart<RunningSoftmax> running_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Attention& op) {
  return std::make_unique<Attention>(op.scale(), op.fill(), op.guard_nan());
}

}  // namespace rt2
