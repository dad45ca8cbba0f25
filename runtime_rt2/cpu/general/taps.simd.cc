// All loops take the same steps for each result, so its value does not depend on the layout.
// A tap of weight 0 gives 0 whatever it reads: it may stand for one that lies outside the image.
#include "runtime_rt2/cpu/general/taps.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

struct Adding {
  static HWY_INLINE Floats Combine(Floats a, Floats b) { return a + b; }
  static HWY_INLINE float Combine(float a, float b) { return a + b; }
};

struct Maximising {
  static HWY_INLINE Floats Combine(Floats a, Floats b) { return Maximum(a, b); }
  static HWY_INLINE float Combine(float a, float b) { return Larger(a, b); }
};

HWY_INLINE Floats Weighted(Floats x, Floats weight) {
  return hn::IfThenZeroElse(hn::Eq(weight, Splat(0)), x * weight);
}

// For contiguous channels.
template <class Rule, int kTaps>
void MixVectors(const TapBatch& batch, Tile data, Tile y, int64_t channels) {
  const bool continues = batch.continues;
  for (int64_t point = 0, points = batch.points; point < points; ++point) {
    const float* sources[kTaps];
    Floats weights[kTaps];
    RT2_UNROLL
    for (int t = 0; t < kTaps; ++t) {
      sources[t] = reinterpret_cast<const float*>(data.at(point, 0) + batch.offsets[t][point]);
      weights[t] = Splat(batch.weights[t][point]);
    }
    auto* results = reinterpret_cast<float*>(y.at(point, 0));
    ForEachVector(channels, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      Floats total = Weighted(LoadSome(sources[0] + i, count), weights[0]);
      if (continues) total = Rule::Combine(LoadSome(results + i, count), total);
      RT2_UNROLL
      for (int t = 1; t < kTaps; ++t)
        total = Rule::Combine(total, Weighted(LoadSome(sources[t] + i, count), weights[t]));
      StoreSome(total, results + i, count);
    });
  }
}

// Plain loads beat the gather instructions of most CPUs. A few channels share those of the taps.
// Unless kCareful, it does not look for weights of 0, and stops at a point whose results hold NaN.
// Returns where it stopped.
template <class Rule, int kTaps, int kChannels, bool kCareful>
HWY_INLINE int64_t MixPoints(const TapBatch& batch, Tile data, Tile y, int64_t point) {
  const bool continues = batch.continues;
  for (const int64_t points = batch.points; point < points; ++point) {
    float totals[kChannels];
    RT2_UNROLL
    for (int t = 0; t < kTaps; ++t) {
      const std::byte* source = data.at(point, 0) + batch.offsets[t][point];
      const float weight = batch.weights[t][point];
      RT2_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const float x = ValueAt<float>(source + c * data.column_step);
        const float term = kCareful && weight == 0 ? 0 : x * weight;
        totals[c] = t > 0       ? Rule::Combine(totals[c], term)
                    : continues ? Rule::Combine(ValueAt<float>(y.at(point, c)), term)
                                : term;
      }
    }
    if constexpr (!kCareful) {
      bool unordered = false;
      RT2_UNROLL
      for (int c = 0; c < kChannels; c += 2)
        unordered =
            unordered || std::isunordered(totals[c], totals[std::min(c + 1, kChannels - 1)]);
      if (HWY_UNLIKELY(unordered)) break;
    }
    RT2_UNROLL
    for (int c = 0; c < kChannels; ++c) StoreAt<float>(y.at(point, c), totals[c]);
  }
  return point;
}

template <class Rule, int kTaps, int kChannels>
void MixElements(const TapBatch& batch, Tile data, Tile y) {
  const int64_t done = MixPoints<Rule, kTaps, kChannels, false>(batch, data, y, 0);
  MixPoints<Rule, kTaps, kChannels, true>(batch, data, y, done);
}

// What one tap of a vector of points reads, where that lies within one vector of the data.
struct NearTap {
  int64_t offset;
  int64_t count;  // Of the elements from there on.
  alignas(kLanes * sizeof(float)) int32_t lanes[kLanes];
  float weights[kLanes];

  HWY_INLINE bool Find(const int64_t* offsets, const float* all_weights, int64_t points) {
    constexpr int64_t kSize = sizeof(float);
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (int64_t p = 0; p < points; ++p) {
      if (all_weights[p] == 0) continue;
      least = std::min(least, offsets[p]);
      most = std::max(most, offsets[p]);
    }
    if (least > most) least = most = offsets[0];
    if (most - least >= kLanes * kSize) return false;
    *this = {least, (most - least) / kSize + 1};
    for (int64_t p = 0; p < points; ++p) {
      lanes[p] = static_cast<int32_t>((offsets[p] - least) / kSize & (kLanes - 1));
      weights[p] = all_weights[p];
    }
    return true;
  }

  HWY_INLINE Floats Of(const std::byte* channel) const {
    const Floats near = LoadSome(reinterpret_cast<const float*>(channel + offset), count);
    return Weighted(hn::TableLookupLanes(near, hn::IndicesFromVec(kFloats, LoadInts(lanes))),
                    LoadFloats(weights));
  }
};

// For contiguous points whose neighbours read neighbours, as in enlarging or shifting a row.
// Returns false, with nothing written, for others.
template <class Rule, int kTaps>
bool MixNearPoints(const TapBatch& batch, Tile data, Tile y, int64_t channels) {
  NearTap taps[TapBatch::kMostPoints / kLanes][kTaps];
  for (int64_t point = 0; point < batch.points; point += kLanes) {
    for (int t = 0; t < kTaps; ++t) {
      if (!taps[point / kLanes][t].Find(batch.offsets[t] + point, batch.weights[t] + point,
                                        std::min(kLanes, batch.points - point)))
        return false;
    }
  }
  const bool continues = batch.continues;
  for (int64_t channel = 0, points = batch.points; channel < channels; ++channel) {
    const std::byte* source = data.at(0, channel);
    auto* results = reinterpret_cast<float*>(y.at(0, channel));
    ForEachVector(points, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      const NearTap* own = taps[i / kLanes];
      Floats total = own[0].Of(source);
      if (continues) total = Rule::Combine(LoadSome(results + i, count), total);
      RT2_UNROLL
      for (int t = 1; t < kTaps; ++t) total = Rule::Combine(total, own[t].Of(source));
      StoreSome(total, results + i, count);
    });
  }
  return true;
}

template <class Rule, int kTaps = TapBatch::kMostTaps>
void Mix(const TapBatch& batch, Tile data, Tile y, int64_t channels) {
  if constexpr (kTaps > 1) {
    if (batch.taps < kTaps) return Mix<Rule, kTaps - 1>(batch, data, y, channels);
  }
  constexpr int kChannels = 4, kColors = 3;
  if (channels == kColors) return MixElements<Rule, kTaps, kColors>(batch, data, y);
  if (channels > kColors && data.column_step == sizeof(float) && y.column_step == sizeof(float))
    return MixVectors<Rule, kTaps>(batch, data, y, channels);
  constexpr int64_t kChannelsThatPay = 8;
  if (channels >= kChannelsThatPay && data.row_step == 0 && y.row_step == sizeof(float) &&
      MixNearPoints<Rule, kTaps>(batch, data, y, channels))
    return;
  int64_t done = 0;
  for (; done + kChannels <= channels; done += kChannels)
    MixElements<Rule, kTaps, kChannels>(batch, data.From(0, done), y.From(0, done));
  for (; done < channels; ++done)
    MixElements<Rule, kTaps, 1>(batch, data.From(0, done), y.From(0, done));
}

}  // namespace

const TapKernels kTapKernels = {.sum = Mix<Adding>, .maximum = Mix<Maximising>};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
