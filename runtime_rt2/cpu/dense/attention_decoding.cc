#include "runtime_rt2/cpu/dense/attention_decoding.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/cache_rows.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

using Step = contract::Attention;

// The values of a span arrive in the L2 cache while its keys are read, and then the next keys.
constexpr int64_t kSpanKeys = 128;
constexpr int64_t kScoreStride = kSpanKeys + kPanelWidth;
constexpr int64_t kLeastKeysOfPart = 128;
constexpr int64_t kMostParts = kPanelWidth;  // For the whole batch.
// With fewer elements of keys and values, waking a thread takes longer than reading them.
constexpr double kLeastElementsToShare = 1 << 15;

bool HasContiguousRows(const Operand& x) { return x.strides[3] == 1 || x.dims[3] == 1; }

}  // namespace

bool DecodingAttention::Suits(const StepShapes& shapes) {
  constexpr int64_t kMostQueries = 4, kMostRows = 16, kLeastKeys = 64;
  const Operand& k = shapes[Step::kK];
  const Operand& y = shapes[Step::kY];
  if (k.ElementCount() == 0 || !HasContiguousRows(k) || !HasContiguousRows(shapes[Step::kV]))
    return false;
  const int64_t queries = y.dims[2], rows = y.dims[1] / k.dims[1] * queries;
  return queries == 1 || (queries <= kMostQueries && rows <= kMostRows && k.dims[2] >= kLeastKeys);
}

size_t DecodingAttention::Prepare(const StepShapes& shapes) {
  q_ = shapes[Step::kQ];
  k_ = shapes[Step::kK];
  v_ = shapes[Step::kV];
  y_ = shapes[Step::kY];
  const int64_t most = std::min(keys() / kLeastKeysOfPart, kMostParts / batch());
  parts_ = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
  pays_to_share_ = static_cast<double>(k_.ElementCount() + v_.ElementCount()) * queries() >=
                   kLeastElementsToShare;
  // In a session's cache a token's groups lie side by side, so one task best reads them all.
  const bool by_token = std::abs(k_.strides[1]) < std::abs(k_.strides[2]);
  bundles_ = by_token ? std::min(groups(), DivideUp(shapes.threads, batch() * parts_)) : groups();
  const int64_t rows = ScratchSize({parts_, batch(), queries(), heads()});
  ScratchPlan scratch;
  scores_ = scratch.Add<float>(ScratchSize({heads_per_group(), kScoreStride}));
  masks_.Prepare(shapes, heads_per_group(), kSpanKeys, scratch);
  running_ = scratch.Add<RunningRow>(rows);
  partial_results_ = scratch.Add<float>(parts_ > 1 ? ScratchSize({rows, value_size()}) : 0);
  return scratch.bytes();
}

void DecodingAttention::Run(const StepData& data) const {
  const int64_t tasks = batch() * bundles_ * parts_;
  if (pays_to_share_) {
    data.pool.ParallelFor(tasks, [&](int64_t task, int worker) { RunTask(data, task, worker); });
  } else {
    for (int64_t task = 0; task < tasks; ++task) RunTask(data, task, 0);
  }
  if (parts_ == 1) return;
  for (int64_t index = 0; index < batch() * heads(); ++index) {
    for (int64_t query = 0; query < queries(); ++query)
      Merge(data, {index / heads(), index % heads()}, query);
  }
}

Rows DecodingAttention::Results(const StepData& data, Head first, int64_t query) const {
  return {RowsFor(y_, data.output<float>(Step::kY), first, query).data, y_.strides[1]};
}

OnlineSoftmax DecodingAttention::Progress(const StepData& data, int64_t part, Head first,
                                          int64_t query) const {
  const int64_t row = ((part * batch() + first.batch) * queries() + query) * heads() + first.index;
  const Rows partial = {partial_results_.In(data.scratch), value_size()};
  return {.running = running_.In(data.scratch) + row,
          .results = parts_ > 1 ? partial.At(row, 0) : Results(data, first, query),
          .result_size = value_size(),
          .guard_nan = guard_nan_,
          .top_exponent = TopExponentFor(keys()),
          .least_exponent = kLeastExponent};
}

void DecodingAttention::RunTask(const StepData& data, int64_t task, int worker) const {
  const SoftmaxKernels& softmax = RT2_DISPATCH(kSoftmaxKernels);
  const auto score = RT2_DISPATCH(kCacheKernels).For(k_.dtype).score;
  const auto mix = RT2_DISPATCH(kCacheKernels).For(v_.dtype).mix;
  const int64_t part = task % parts_, sequence = task / parts_ / bundles_;
  const Range range = PartOf(keys(), parts_, part, kPanelWidth);
  const Range bundle = PartOf(groups(), bundles_, task / parts_ % bundles_);
  const Rows scores = {scores_.For(data, worker), kScoreStride};
  const int64_t rows = heads_per_group();

  const auto attend = [&](int64_t group, Range span) {
    const bool is_last = group + 1 == bundle.end;
    const ConstAnyRows next_keys =
        AnyRowsFor(k_, data.inputs[Step::kK], {sequence, is_last ? bundle.begin : group + 1},
                   is_last && span.end < keys() ? span.end : span.begin);
    const ConstAnyRows k = AnyRowsFor(k_, data.inputs[Step::kK], {sequence, group}, span.begin);
    const ConstAnyRows v = AnyRowsFor(v_, data.inputs[Step::kV], {sequence, group}, span.begin);
    const Head first = {sequence, group * rows};
    for (int64_t query = 0; query < queries(); ++query) {
      const ConstRows q = {RowsFor(q_, data.input<float>(Step::kQ), first, query).data,
                           q_.strides[1]};
      score(q, rows, {k, span.size(), k_.dims[3], v}, scale_, scores);
      OnlineSoftmax online = Progress(data, part, first, query);
      online.continues = span.begin > range.begin;
      SoftmaxBlock block = {.x = scores, .y = scores, .rows = rows, .size = span.size()};
      masks_.AddAcrossHeads(block, data, first, query, span, worker);
      softmax.weigh(block, online);
      mix(scores, rows, {v, span.size(), value_size(), next_keys}, online.results,
          online.continues);
      if (parts_ == 1 && span.end == keys()) softmax.finish(online, rows);
    }
  };
  for (int64_t begin = range.begin; begin < range.end; begin += kSpanKeys) {
    ThrowIfInterrupted();
    for (int64_t group = bundle.begin; group < bundle.end; ++group)
      attend(group, {begin, std::min(range.end, begin + kSpanKeys)});
  }
}

// This is attention again: a part's score is its largest one, and its value is its result.
void DecodingAttention::Merge(const StepData& data, Head head, int64_t query) const {
  const SoftmaxKernels& softmax = RT2_DISPATCH(kSoftmaxKernels);
  const OnlineSoftmax first = Progress(data, 0, head, query);
  const int64_t part_stride = batch() * queries() * heads();
  float weights[kMostParts] = {};
  for (int64_t part = 0; part < parts_; ++part)
    weights[part] = first.running[part * part_stride].largest;
  RunningRow whole = {};
  const OnlineSoftmax online = {.running = &whole,
                                .results = Results(data, head, query),
                                .result_size = value_size(),
                                .guard_nan = guard_nan_,
                                .least_exponent = kLeastExponent};
  const Rows row = {weights, 0};
  softmax.weigh({.x = row, .y = row, .rows = 1, .size = parts_}, online);
  whole.sum = 0;
  for (int64_t part = 0; part < parts_; ++part)
    whole.sum += weights[part] * first.running[part * part_stride].sum;
  const ConstAnyRows results = ConstRows{first.results.data, part_stride * value_size()};
  RT2_DISPATCH(kCacheKernels)
      .float32.mix(row, 1, {results, parts_, value_size(), results}, online.results, false);
  softmax.finish(online, 1);
}

}  // namespace rt2
