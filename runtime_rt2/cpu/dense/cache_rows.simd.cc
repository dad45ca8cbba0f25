// Each vector of a key or value is loaded once for a tile of queries. A query's result does not
// depend on the others in its tile.
#include "runtime_rt2/cpu/dense/cache_rows.h"

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "runtime_rt2/cpu/gemm/kernels/float16-inl.h"
#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// A tile has so many sums for each query: one for each of as many keys, or vectors of a value.
constexpr int kTileWidth = 4;
// The sums and one operand for each of the width then fit into 32 registers, or into 16.
constexpr int kTileQueries = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4 ? 2 : 4;

template <DataType kType>
struct Reader {
  using Element = std::conditional_t<kType == DataType::kFloat, float, uint16_t>;
  static constexpr int64_t kSize = sizeof(Element);

  static HWY_INLINE Floats Load(const Element* from, int64_t count) {
    if constexpr (kType == DataType::kFloat) {
      return LoadSome(from, count);
    } else {
      Element last[kLanes] = {};
      if (count < kLanes) from = std::copy_n(from, count, last) - count;
      return kType == DataType::kFloat16 ? LoadFloat16(from) : LoadBfloat16(from);
    }
  }
};

// One head's rows may lie too far apart for the hardware to fetch ahead.
HWY_INLINE void Prefetch(const std::byte* address) { __builtin_prefetch(address, 0, 2); }

// Calls body(first, count) for each tile, with the count as a type.
template <int kMost = kTileQueries, class Body>
HWY_INLINE void ForEachTile(int64_t first, int64_t end, Body body) {
  for (; first + kMost <= end; first += kMost) body(first, std::integral_constant<int, kMost>());
  if constexpr (kMost > 1) ForEachTile<kMost - 1>(first, end, body);
}

// Adds the blocks of 128 bits together.
template <class D>
HWY_INLINE hn::Vec128<float> SumOfBlocks(D /*d*/, hn::Vec<D> x) {
  if constexpr (hn::MaxLanes(D()) == kTileWidth) {
    return x;
  } else {
    const hn::Half<D> half;
    return SumOfBlocks(half, hn::Add(hn::LowerHalf(half, x), hn::UpperHalf(half, x)));
  }
}

// Lane i is the sum of the lanes of x[i].
HWY_INLINE hn::Vec128<float> SumsOfLanes(const Floats (&x)[kTileWidth]) {
  const auto pair = [](Floats a, Floats b) RT2_INLINE_LAMBDA {
    return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b);
  };
  return SumOfBlocks(kFloats, pair(pair(x[0], x[2]), pair(x[1], x[3])));
}

template <class Type, int kQueries>
void ScoreTile(ConstRows q, CacheRows keys, float scale, Rows scores) {
  const hn::Full128<float> four;
  for (int64_t first = 0; first < keys.count; first += kTileWidth) {
    const typename Type::Element* key[kTileWidth];
    Floats sums[kQueries][kTileWidth];
    RT2_UNROLL
    for (int k = 0; k < kTileWidth; ++k) {
      key[k] = keys.rows.Row<typename Type::Element>(std::min(first + k, keys.count - 1));
      RT2_UNROLL
      for (int r = 0; r < kQueries; ++r) sums[r][k] = Splat(0);
    }
    const ConstAnyRows upcoming = keys.upcoming.At(first, 0);
    ForEachVector(keys.size, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      Floats x[kTileWidth];
      RT2_UNROLL
      for (int k = 0; k < kTileWidth; ++k) {
        x[k] = Type::Load(key[k] + i, count);
        if (i * Type::kSize % kCacheLine == 0) Prefetch(upcoming.row(k) + i * Type::kSize);
      }
      RT2_UNROLL
      for (int r = 0; r < kQueries; ++r) {
        const Floats query = LoadSome(q.row(r) + i, count);
        RT2_UNROLL
        for (int k = 0; k < kTileWidth; ++k) AddProduct(sums[r][k], query, x[k]);
      }
    });
    RT2_UNROLL
    for (int r = 0; r < kQueries; ++r)
      hn::StoreU(SumsOfLanes(sums[r]) * hn::Set(four, scale), four, scores.row(r) + first);
  }
}

template <class Type>
void Score(ConstRows q, int64_t queries, const CacheRows& keys, float scale, Rows scores) {
  ForEachTile(0, queries, [&](int64_t first, auto count) RT2_INLINE_LAMBDA {
    ScoreTile<Type, decltype(count)::value>(q.At(first, 0), keys, scale, scores.At(first, 0));
  });
}

// So many vectors from that column on, with `lanes` in each.
template <class Type, int kQueries, int kVectors>
HWY_INLINE void MixColumns(ConstRows weights, const CacheRows& values, int64_t column,
                           int64_t lanes, Rows y, bool adds) {
  Floats sums[kQueries][kVectors];
  RT2_UNROLL
  for (int r = 0; r < kQueries; ++r) {
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = Splat(0);
  }
  for (int64_t token = 0; token < values.count; ++token) {
    const auto* value = values.rows.Row<typename Type::Element>(token) + column;
    RT2_UNROLL
    for (int64_t byte = 0; byte < kVectors * kLanes * Type::kSize; byte += kCacheLine)
      Prefetch(values.upcoming.row(token) + column * Type::kSize + byte);
    Floats x[kVectors];
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) x[v] = Type::Load(value + v * kLanes, lanes);
    RT2_UNROLL
    for (int r = 0; r < kQueries; ++r) {
      const Floats weight = Splat(weights.row(r)[token]);
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) AddProduct(sums[r][v], weight, x[v]);
    }
  }
  RT2_UNROLL
  for (int r = 0; r < kQueries; ++r) {
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* to = y.row(r) + column + v * kLanes;
      StoreSome(adds ? sums[r][v] + LoadSome(to, lanes) : sums[r][v], to, lanes);
    }
  }
}

template <class Type, int kQueries>
void MixTile(ConstRows weights, CacheRows values, Rows y, bool adds) {
  int64_t column = 0;
  for (; column + kTileWidth * kLanes <= values.size; column += kTileWidth * kLanes)
    MixColumns<Type, kQueries, kTileWidth>(weights, values, column, kLanes, y, adds);
  ForEachVector(values.size - column, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
    MixColumns<Type, kQueries, 1>(weights, values, column + i, count, y, adds);
  });
}

template <class Type>
void Mix(ConstRows weights, int64_t queries, const CacheRows& values, Rows y, bool adds) {
  ForEachTile(0, queries, [&](int64_t first, auto count) RT2_INLINE_LAMBDA {
    MixTile<Type, decltype(count)::value>(weights.At(first, 0), values, y.At(first, 0), adds);
  });
}

template <class Type>
void Widen(const CacheRows& rows, Rows y) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto* from = rows.rows.Row<typename Type::Element>(row);
    ForEachVector(rows.size, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      StoreSome(Type::Load(from + i, count), y.row(row) + i, count);
    });
  }
}

template <DataType kType>
constexpr CacheRowKernels kKernelsFor = {Score<Reader<kType>>, Mix<Reader<kType>>,
                                         Widen<Reader<kType>>};

}  // namespace

const CacheKernels kCacheKernels = {.float32 = kKernelsFor<DataType::kFloat>,
                                    .float16 = kKernelsFor<DataType::kFloat16>,
                                    .bfloat16 = kKernelsFor<DataType::kBfloat16>};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
