// Attention for a block of queries at a time, so that the scores never leave the caches. Many
// keys are taken a span at a time, with an online softmax, so that scratch memory has a bound.
// A few queries go to attention_decoding.h instead.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <span>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/attention_decoding.h"
#include "runtime_rt2/cpu/dense/attention_factor.h"
#include "runtime_rt2/cpu/dense/attention_masks.h"
#include "runtime_rt2/cpu/dense/cache_rows.h"
#include "runtime_rt2/cpu/dense/softmax.h"
#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/general/fold.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/encodings/int16_blocks.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

using Step = contract::Attention;

// The scores of a block stay in the L2 cache.
constexpr int64_t kBlockQueries = 72;
// Whole tiles of the products, and whole groups of the softmax.
constexpr int64_t kQueryUnit = 12;
// A span's packed keys and values stay in L2 while the blocks of a task use them.
constexpr int64_t kSpanKeys = 512;
// So many rows of weights are still in the L1 cache when they are rounded.
constexpr int64_t kRowsAtOnce = 8;
constexpr int64_t kBlocksPerTask = 32;

// With less than these, rounding takes longer than it saves.
constexpr int64_t kLeastQueriesToRound = 96;
constexpr int64_t kLeastKeysToRound = 64;
constexpr int64_t kLeastSizeToRound = 32;
// The values of a span share their scales. So a few huge ones, which a mask may even hide, would
// leave the others no digits.
constexpr float kWidestSpreadToRound = 64;
// Lesser weights do not matter beside 16-bit codes, and blocks of them are slow to round.
constexpr int kLeastExponentToRound = -49;

// It says no of a matrix that has no contiguous axis.
bool IsModerate(const float* x, int64_t rows, int64_t row_stride, int64_t columns,
                int64_t column_stride) {
  if (column_stride != 1 && columns > 1)
    return row_stride == 1 && IsModerate(x, columns, column_stride, rows, row_stride);
  const Tile tile = Tile::Reading(x, row_stride * int64_t{sizeof(float)}, sizeof(float));
  return RT2_DISPATCH(kFoldKernels).largest_magnitude(tile, rows, columns) < kModerate;
}

struct QueryBlock {
  Head head;
  Range queries;
  Range keys;  // Those that count.
  RunningRow* running;
};

struct PackedSpan {
  Range keys;
  AttentionFactor transposed_keys;
  AttentionFactor values;
};

class Attention final : public Kernel {
 public:
  explicit Attention(const fb::Attention& op)
      : scale_(op.scale()),
        guard_nan_(op.guard_nan()),
        int16_(op.int16() && AttentionFactor::CanRound()),
        masks_(op.fill()),
        decoding_(op.scale(), op.fill(), op.guard_nan()) {}

  size_t Prepare(const StepShapes& shapes) override {
    q_ = shapes[Step::kQ];
    k_ = shapes[Step::kK];
    v_ = shapes[Step::kV];
    y_ = shapes[Step::kY];
    if (y_.ElementCount() == 0) return 0;
    decodes_ = DecodingAttention::Suits(shapes);
    if (decodes_) return decoding_.Prepare(shapes);
    blocks_ = DivideUp(queries(), kBlockQueries);
    spans_ = std::max<int64_t>(1, DivideUp(keys(), kSpanKeys));
    SplitForThreads(shapes.threads);
    const int64_t rows = std::min(queries(), kBlockQueries), span = Span(0).size();
    score_stride_ = RoundUp(span, kPanelWidth) | kPanelWidth;  // An odd number of cache lines.
    rounds_ = int16_ && queries() * heads_per_group() >= kLeastQueriesToRound &&
              keys() >= kLeastKeysToRound && key_size() >= kLeastSizeToRound;
    ScratchPlan scratch;
    key_layout_ = AttentionFactor::Plan(rows, key_size(), span, rounds_, scratch);
    value_layout_ = AttentionFactor::Plan(rows, span, value_size(), rounds_, scratch);
    scores_ = scratch.Add<float>(rows * score_stride_);
    masks_.Prepare(shapes, rows, span, scratch);
    running_ = scratch.Add<RunningRow>(kBlocksPerTask * kBlockQueries);
    const bool widens = k_.dtype != DataType::kFloat || v_.dtype != DataType::kFloat;
    widened_ =
        scratch.Add<float>(widens ? ScratchSize({span, std::max(key_size(), value_size())}) : 0);
    return scratch.bytes();
  }

  void Run(const StepData& data) override {
    if (y_.ElementCount() == 0) return;
    if (decodes_) return decoding_.Run(data);
    const int64_t tasks = groups() * tasks_per_group_;
    const auto run = [&](int64_t task, int worker) { RunTask(data, task, worker); };
    if (pays_to_share()) return data.pool.ParallelFor(tasks, run);
    for (int64_t task = 0; task < tasks; ++task) run(task, 0);
  }

  std::string_view name() const override {
    if (decodes_) return "AttentionDecoding";
    return rounds_ ? "Attention16Bit" : "Attention";
  }

  double flops() const override {
    return 2.0 * y_.dims[0] * y_.dims[1] * queries() * keys() * (key_size() + value_size());
  }

 private:
  int64_t queries() const { return y_.dims[2]; }
  int64_t keys() const { return k_.dims[2]; }
  int64_t key_size() const { return k_.dims[3]; }
  int64_t value_size() const { return y_.dims[3]; }
  // The heads of a group share their keys and values.
  int64_t groups() const { return k_.dims[0] * k_.dims[1]; }
  int64_t heads_per_group() const { return y_.dims[1] / k_.dims[1]; }
  Range Span(int64_t index) const { return PartOf(keys(), spans_, index, kBlockDepth); }
  bool pays_to_share() const {
    constexpr double kPackingAsQueries = 8;
    return flops() * (1 + kPackingAsQueries / (queries() * heads_per_group())) > 2 * kTaskWork;
  }

  // Each task packs its group's keys and values, so there are only so many as keep the threads
  // evenly busy.
  void SplitForThreads(int threads) {
    constexpr int64_t kEnoughPerThread = 6;
    const int64_t blocks = heads_per_group() * blocks_;
    tasks_per_group_ = DivideUp(blocks, kBlocksPerTask);
    while (pays_to_share() && tasks_per_group_ < blocks &&
           groups() * tasks_per_group_ % threads != 0 &&
           groups() * tasks_per_group_ < kEnoughPerThread * threads)
      ++tasks_per_group_;
  }

  // The tasks of a group take its blocks in turn, since a causal mask leaves the later ones more
  // work. What a block yields does not depend on its task.
  void RunTask(const StepData& data, int64_t task, int worker) const {
    const int64_t group = task / tasks_per_group_;
    const Head shared = {group / k_.dims[1], group % k_.dims[1]};
    std::array<QueryBlock, kBlocksPerTask> storage;
    size_t count = 0;
    std::optional<bool> moderate;  // Of the keys and values, once that matters.
    for (int64_t i = task % tasks_per_group_; i < heads_per_group() * blocks_;
         i += tasks_per_group_, ++count) {
      QueryBlock& block = storage[count];
      block.head = {shared.batch, shared.index * heads_per_group() + i / blocks_};
      block.queries = PartOf(queries(), blocks_, i % blocks_, kQueryUnit);
      block.keys = masks_.VisibleKeys(data, block.head, block.queries);
      block.running = running_.For(data, worker) + count * kBlockQueries;
      if (block.keys.size() == keys()) continue;
      if (!moderate) moderate = KeysAreModerate(data, shared, worker);
      if (!*moderate || !QueriesAreModerate(data, block)) block.keys = {0, keys()};
    }
    for (int64_t index = 0; index < spans_; ++index) {
      const Range range = Span(index);
      std::optional<PackedSpan> span;
      for (const QueryBlock& block : std::span(storage).first(count)) {
        const Range used = {std::max(range.begin, block.keys.begin),
                            std::min(range.end, block.keys.end)};
        if (used.size() <= 0 && keys() > 0) continue;
        ThrowIfInterrupted();
        if (!span) span = Pack(data, shared, range, worker);
        Attend(data, block, *span, used, worker);
      }
    }
  }

  ConstRows Queries(const StepData& data, const QueryBlock& block) const {
    return RowsFor(q_, data.input<float>(Step::kQ), block.head, block.queries.begin);
  }

  bool QueriesAreModerate(const StepData& data, const QueryBlock& block) const {
    const ConstRows q = Queries(data, block);
    return std::abs(scale_) * static_cast<float>(key_size()) < kModerate &&
           IsModerate(q.data, block.queries.size(), q.stride, key_size(), 1);
  }

  // The keys or values of a span as float32. Those of 16 bits last until the next call.
  ConstRows Floats(const StepData& data, const contract::Input& port, Head shared, Range span,
                   int worker) const {
    const Operand& x = port.index == Step::kK.index ? k_ : v_;
    if (x.dtype == DataType::kFloat || x.ElementCount() == 0)
      return RowsFor(x, data.input<float>(port), shared, span.begin);
    const Rows floats = {widened_.For(data, worker), x.dims[3]};
    RT2_DISPATCH(kCacheKernels)
        .For(x.dtype)
        .widen({.rows = AnyRowsFor(x, data.inputs[port], shared, span.begin),
                .count = span.size(),
                .size = x.dims[3]},
               floats);
    return floats;
  }

  bool KeysAreModerate(const StepData& data, Head shared, int worker) const {
    for (int64_t index = 0; index < spans_; ++index) {
      const Range span = Span(index);
      const ConstRows k = Floats(data, Step::kK, shared, span, worker);
      if (!IsModerate(k.data, span.size(), k.stride, key_size(), k_.strides[3])) return false;
      const ConstRows v = Floats(data, Step::kV, shared, span, worker);
      if (!IsModerate(v.data, span.size(), v.stride, value_size(), v_.strides[3])) return false;
    }
    return true;
  }

  PackedSpan Pack(const StepData& data, Head shared, Range span, int worker) const {
    std::byte* scratch = data.ScratchOf(worker);
    const ConstRows k = Floats(data, Step::kK, shared, span, worker);
    const AttentionFactor transposed_keys(key_layout_, scratch,
                                          StridedMatrix::Of(k.data, k_.strides[3], k.stride),
                                          key_size(), span.size(), rounds_);
    const ConstRows v = Floats(data, Step::kV, shared, span, worker);
    const StridedMatrix values = StridedMatrix::Of(v.data, v.stride, v_.strides[3]);
    const bool rounds_values =
        rounds_ && values.has_contiguous_rows() &&
        RT2_DISPATCH(kFoldKernels)
                .spread_of_norms(Tile::Reading(v.data, values.row_stride, sizeof(float)),
                                 span.size(), value_size()) <= kWidestSpreadToRound;
    return {span,
            transposed_keys,
            {value_layout_, scratch, values, span.size(), value_size(), rounds_values}};
  }

  // Adds some keys of the span to the block's results.
  void Attend(const StepData& data, const QueryBlock& block, const PackedSpan& span, Range used,
              int worker) const {
    const SoftmaxKernels& softmax = RT2_DISPATCH(kSoftmaxKernels);
    const int64_t rows = block.queries.size();
    const Range within = {used.begin - span.keys.begin, used.end - span.keys.begin};
    const Rows scores = {scores_.For(data, worker), score_stride_};
    const ConstRows q = Queries(data, block);
    span.transposed_keys.TakeLeft(q, {0, rows}, key_size());
    span.transposed_keys.Multiply(q, rows, {0, key_size()},
                                  {within.begin, RoundUp(within.end, kPanelWidth)}, scores, false);
    const OnlineSoftmax online = {
        .running = block.running,
        .results = RowsFor(y_, data.output<float>(Step::kY), block.head, block.queries.begin),
        .result_size = value_size(),
        .continues = used.begin > block.keys.begin,
        .guard_nan = guard_nan_,
        .top_exponent = TopExponentFor(keys()),
        .least_exponent = span.values.rounded() ? kLeastExponentToRound : kLeastExponent};
    for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
      const int64_t first = block.queries.begin + row;
      const Range some = {first, std::min(block.queries.end, first + kRowsAtOnce)};
      SoftmaxBlock part = {.x = scores.At(row, 0),
                           .y = scores.At(row, 0),
                           .rows = some.size(),
                           .size = used.size(),
                           .scale = scale_};
      masks_.AddTo(part, data, block.head, first, used, worker);
      softmax.weigh(part, online.From(row));
      span.values.TakeLeft(scores, {row, row + some.size()}, used.size());
    }
    span.values.Multiply(scores, rows, within, {0, value_size()}, online.results, online.continues);
    // With no keys the results are empty sums.
    if (used.end == block.keys.end && keys() > 0) softmax.finish(online, rows);
  }

  float scale_;
  bool guard_nan_;
  bool int16_;
  bool rounds_ = false;
  bool decodes_ = false;
  AttentionMasks masks_;
  DecodingAttention decoding_;
  Operand q_, k_, v_, y_;
  int64_t blocks_ = 0;  // Of each head.
  int64_t spans_ = 0;
  int64_t tasks_per_group_ = 0;
  int64_t score_stride_ = 0;
  AttentionFactor::Layout key_layout_;
  AttentionFactor::Layout value_layout_;
  ScratchPart<float> scores_;
  ScratchPart<float> widened_;
  ScratchPart<RunningRow> running_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Attention& op) {
  return std::make_unique<Attention>(op);
}

}  // namespace rt2
