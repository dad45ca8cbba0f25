#include "runtime_rt2/cpu/dense/attention_masks.h"

#include <algorithm>
#include <cstring>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/cpu/general/fold.h"
#include "runtime_rt2/encodings/int16_blocks.h"

namespace rt2 {
namespace {

using Step = contract::Attention;

// No moderate score comes near bridging the gap between these.
constexpr float kHiddenLevel = -1e30F;
constexpr float kVisibleLevel = -1e20F;

// A mask may be transposed, or turn out to have one column for all keys.
bool NeedsCopy(const Operand& mask) { return mask.present() && mask.strides[3] != 1; }

template <class T>
RowsOf<const T> ContiguousRows(const Operand& mask, RowsOf<const T> rows, int64_t count, Range keys,
                               T* spare) {
  if (!rows || !NeedsCopy(mask)) return rows.At(0, keys.begin);
  const RowsOf<T> copy = {spare, keys.size()};
  CopyMatrix(StridedMatrix::Of(rows.data, rows.stride, mask.strides[3]).At(0, keys.begin), count,
             keys.size(), copy);
  return copy;
}

int64_t CountZeros(const uint8_t* flags, int64_t size) {
  int64_t count = 0;
  for (uint64_t word = 0; count + int64_t{sizeof word} <= size; count += sizeof word) {
    std::memcpy(&word, flags + count, sizeof word);
    if (word != 0) break;
  }
  while (count < size && flags[count] == 0) ++count;
  return count;
}

}  // namespace

void AttentionMasks::Prepare(const StepShapes& shapes, int64_t queries, int64_t keys,
                             ScratchPlan& scratch) {
  bias_ = shapes[Step::kBias];
  keep_ = shapes[Step::kKeep];
  keys_ = shapes[Step::kK].dims[2];
  bias_rows_ = scratch.Add<float>(NeedsCopy(bias_) ? queries * keys : 0);
  keep_rows_ = scratch.Add<uint8_t>(NeedsCopy(keep_) ? queries * keys : 0);
}

// How many of the first keys are surely hidden, all by the bias or all by the flags.
int64_t AttentionMasks::CountHidden(Row row, Range keys) const {
  const auto bias_below = [&](float level, int64_t count) {
    return RT2_DISPATCH(kFoldKernels).count_below(row.bias + keys.begin, count, 1, level);
  };
  if (row.keep != nullptr && fill_ < 2 * kHiddenLevel) {
    const int64_t dropped = CountZeros(row.keep + keys.begin, keys.size());
    if (dropped > 0) return row.bias == nullptr ? dropped : bias_below(kModerate, dropped);
  }
  return row.bias != nullptr && fill_ < kModerate ? bias_below(kHiddenLevel, keys.size()) : 0;
}

bool AttentionMasks::Shows(Row row, int64_t key) const {
  const bool kept = row.keep == nullptr || row.keep[key] != 0;
  return (kept ? 0 : fill_) + (row.bias != nullptr ? row.bias[key] : 0) > kVisibleLevel;
}

Range AttentionMasks::VisibleKeys(const StepData& data, Head head, Range queries) const {
  const Range all = {0, keys_};
  const auto bias = RowsFor(bias_, data.input<float>(Step::kBias), head, 0);
  const auto keep = RowsFor(keep_, data.input<uint8_t>(Step::kKeep), head, 0);
  if ((!bias && !keep) || NeedsCopy(bias_) || NeedsCopy(keep_)) return all;
  if (bias.stride == 0 && keep.stride == 0) queries.end = queries.begin + 1;
  Range visible = {keys_, 0};
  int64_t shown = 0;
  // The last query usually sees furthest, and the others then need one look at what lies beyond.
  for (int64_t query = queries.end; query-- > queries.begin;) {
    const Row row = {bias.At(query, 0).data, keep.At(query, 0).data};
    if (visible.begin > 0)
      visible.begin = CountHidden(row, {0, visible.begin}) / kBlockDepth * kBlockDepth;
    if (Shows(row, keys_ - 1)) visible.end = keys_;
    while (visible.end < keys_) {
      const int64_t next = visible.end + CountHidden(row, {visible.end, keys_});
      if (next == keys_) break;
      visible.end = std::min(keys_, RoundUp(next + 1, kPanelWidth));
    }
    if (visible.size() == keys_) return all;
    // A query that sees nothing weighs the hidden keys.
    if (Shows(row, shown)) continue;
    shown = visible.begin;
    while (shown < visible.end && !Shows(row, shown)) ++shown;
    if (shown >= visible.end) return all;
  }
  return visible;
}

void AttentionMasks::Add(SoftmaxBlock& block, const StepData& data, Head head, int64_t query,
                         size_t row_axis, Range keys, int worker) const {
  const auto rows_of = [&](const Operand& mask, const auto* elements, auto* spare) {
    auto rows = RowsFor(mask, elements, head, query);
    if (rows) rows.stride = mask.strides[row_axis];
    return ContiguousRows(mask, rows, block.rows, keys, spare);
  };
  block.fill = fill_;
  block.bias = rows_of(bias_, data.input<float>(Step::kBias), bias_rows_.For(data, worker));
  block.keep = rows_of(keep_, data.input<uint8_t>(Step::kKeep), keep_rows_.For(data, worker));
}

}  // namespace rt2
