// Attention on the tensor cores, for a block of queries at a time, so that the scores never leave
// the registers. The softmax is kept up to date as the keys pass by, one tile after another.
//
// cuDNN has such kernels too, but compiles them at run time, for each shape.
#include <type_traits>

#include "runtime_rt2/cuda/kernels/floats.cuh"
#include "runtime_rt2/cuda/kernels/launch.cuh"
#include "runtime_rt2/cuda/kernels/masks.cuh"

namespace rt2::cuda {
namespace {

constexpr int kTile = 64;  // Queries of a block, and keys of a tile.
constexpr int kThreads = kTile / 16 * kWarp;
constexpr int kLargestHead = 128;

struct AttentionJob {
  Heads q, k, v, y;
  Masks masks;
  Divisor query_tiles, heads, heads_in_group;
  int queries, keys, key_size, value_size;
};

// A warp's share of a product: two pieces of 8 rows by 8 columns, one above the other. Of each, a
// thread holds the columns 2 * (lane % 4) and the next in the row lane / 4.
using Sums = float[4];
// Four such pieces of 16-bit floats.
using Factor = uint32_t[4];

template <class T>
__device__ void MultiplyAdd(Sums& sums, const Factor& a, uint32_t b0, uint32_t b1) {
#define RT2_MMA(type)                                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, __half>) RT2_MMA("f16");
  if constexpr (std::is_same_v<T, __nv_bfloat16>) RT2_MMA("bf16");
#undef RT2_MMA
}

// Each eight lanes name the rows of one piece.
template <bool kTransposed>
__device__ void LoadFactor(Factor& factor, const void* row) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
#define RT2_LDMATRIX(how)                                                                \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(factor[0]), "=r"(factor[1]), "=r"(factor[2]), "=r"(factor[3])      \
               : "r"(address)                                                            \
               : "memory")
  if constexpr (kTransposed) RT2_LDMATRIX(".trans");
  if constexpr (!kTransposed) RT2_LDMATRIX("");
#undef RT2_LDMATRIX
}

template <class T>
__device__ uint32_t Pack(float low, float high) {
  if constexpr (std::is_same_v<T, __half>) {
    const __half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const uint32_t&>(pair);
  }
}

template <int kCount, class Body>
__device__ __forceinline__ void Unrolled(Body body) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) body(i);
}

// The padding keeps the rows of a piece in different banks.
template <class T, int kSize>
using Tile = T[kTile][kSize + kOctet];

template <class T, int kSize>
struct Tiles {
  Tile<T, kSize> q, k[2], v[2];
};

// Begins to copy `rows` by `columns`, and fills the rest of the tile with zeros.
template <class T, int kSize>
__device__ void Fetch(Tile<T, kSize>& tile, const T* first, int64_t stride, int rows, int columns) {
  constexpr int kOctets = kSize / kOctet;
  Unrolled<kTile * kOctets / kThreads>([&](int turn) {
    const int row = (turn * kThreads + threadIdx.x) / kOctets;
    const int column = threadIdx.x % kOctets * kOctet;
    const int bytes = row < rows ? max(0, min(kOctet, columns - column)) * sizeof(T) : 0;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(&tile[row][column]))),
                   "l"(bytes > 0 ? first + row * stride + column : first), "r"(bytes)
                 : "memory");
  });
}

// Combines a value over the four threads that share a row.
template <class Combine>
__device__ float AlongRow(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(kWholeWarp, value, 1));
  return combine(value, __shfl_xor_sync(kWholeWarp, value, 2));
}

// One thread's part in its warp's 16 queries. `half` picks one of its two rows.
template <class T, int kSize>
class Attender {
 public:
  __device__ Attender(const AttentionJob& job, Tiles<T, kSize>& tiles) : job_(job), tiles_(tiles) {
    batch_ = blockIdx.x;
    first_query_ = job.query_tiles.Take(batch_) * kTile;
    head_ = job.heads.Take(batch_);
  }

  __device__ void Run() {
    Fetch<T, kSize>(tiles_.q, job_.q.Row<T>(batch_, head_, first_query_), job_.q.strides[2],
                    job_.queries - first_query_, job_.key_size);
    FetchKeys(0, 0);
    for (int first_key = 0, buffer = 0; first_key < job_.keys; first_key += kTile, buffer ^= 1) {
      Sums added[kKeyPieces];
      const uint32_t kept = LoadMasks(first_key, added);
      asm volatile("cp.async.wait_all;" ::: "memory");
      __syncthreads();
      if (first_key + kTile < job_.keys) FetchKeys(first_key + kTile, buffer ^ 1);
      Sums scores[kKeyPieces] = {};
      MultiplyKeys(tiles_.k[buffer], scores);
      Unrolled<kKeyPieces * 4>([&](int i) {
        float& score = scores[i / 4][i % 4];
        score = job_.masks.Score(score, (kept >> i & 1U) != 0, added[i / 4][i % 4]);
        if (first_key + ColumnOf(i) >= job_.keys) score = -INFINITY;
      });
      Unrolled<2>([&](int half) { Weigh(half, scores); });
      MixValues(tiles_.v[buffer], scores);
    }
    Unrolled<2>([&](int half) { Store(half); });
  }

 private:
  static constexpr int kKeyPieces = kTile / 8;
  static constexpr int kValuePieces = kSize / 8;

  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ static int first_row() { return threadIdx.x / kWarp * 16; }
  // Of element i % 4 of the sums i / 4.
  __device__ static int ColumnOf(int i) { return i / 4 * 8 + lane() % 4 * 2 + i % 2; }
  __device__ int QueryOf(int half) const {
    return first_query_ + first_row() + half * 8 + lane() / 4;
  }

  __device__ void FetchKeys(int first_key, int buffer) {
    const uint32_t group = job_.heads_in_group.Divide(head_);
    Fetch<T, kSize>(tiles_.k[buffer], job_.k.Row<T>(batch_, group, first_key), job_.k.strides[2],
                    job_.keys - first_key, job_.key_size);
    Fetch<T, kSize>(tiles_.v[buffer], job_.v.Row<T>(batch_, group, first_key), job_.v.strides[2],
                    job_.keys - first_key, job_.value_size);
  }

  // Calls use(i, element) for this thread's elements of a mask. Past an edge, they repeat.
  template <class Element, class Use>
  __device__ void VisitMask(const Heads& mask, int first_key, Use use) const {
    const Element* rows[2];
    Unrolled<2>([&](int half) {
      rows[half] = mask.Row<Element>(batch_, head_, min(QueryOf(half), job_.queries - 1));
    });
    struct alignas(2 * sizeof(Element)) Pair {
      Element first, second;
    };
    const auto addresses =
        reinterpret_cast<uintptr_t>(rows[0]) | reinterpret_cast<uintptr_t>(rows[1]);
    if (mask.strides[3] == 1 && first_key + kTile <= job_.keys && addresses % sizeof(Pair) == 0) {
      Unrolled<kKeyPieces * 2>([&](int i) {
        const Pair pair = *reinterpret_cast<const Pair*>(rows[i % 2] + first_key + ColumnOf(2 * i));
        use(2 * i, pair.first);
        use(2 * i + 1, pair.second);
      });
    } else {
      Unrolled<kKeyPieces * 4>([&](int i) {
        use(i, rows[i % 4 / 2][min(first_key + ColumnOf(i), job_.keys - 1) * mask.strides[3]]);
      });
    }
  }

  // Returns a bit for each score that is kept.
  __device__ uint32_t LoadMasks(int first_key, Sums (&added)[kKeyPieces]) const {
    Unrolled<kKeyPieces * 4>([&](int i) { added[i / 4][i % 4] = 0; });
    if (job_.masks.bias) {
      VisitMask<float>(job_.masks.bias, first_key,
                       [&](int i, float bias) { added[i / 4][i % 4] = bias; });
    }
    if (!job_.masks.keep) return ~0U;
    uint32_t kept = 0;
    VisitMask<uint8_t>(job_.masks.keep, first_key,
                       [&](int i, uint8_t keep) { kept |= (keep != 0 ? 1U : 0U) << i; });
    return kept;
  }

  __device__ void MultiplyKeys(const Tile<T, kSize>& keys, Sums (&scores)[kKeyPieces]) const {
    Unrolled<kSize / 16>([&](int step) {
      Factor q;
      LoadFactor<false>(q, &tiles_.q[first_row() + lane() % 16][step * 16 + lane() / 16 * 8]);
      Unrolled<kKeyPieces / 2>([&](int pair) {
        Factor k;
        LoadFactor<false>(
            k, &keys[pair * 16 + lane() / 16 * 8 + lane() % 8][step * 16 + lane() / 8 % 2 * 8]);
        MultiplyAdd<T>(scores[2 * pair], q, k[0], k[1]);
        MultiplyAdd<T>(scores[2 * pair + 1], q, k[2], k[3]);
      });
    });
  }

  // Turns a row's scores into weights, and rescales what earlier tiles gave.
  __device__ void Weigh(int half, Sums (&scores)[kKeyPieces]) {
    float largest = largest_[half];
    Unrolled<kKeyPieces * 2>(
        [&](int i) { largest = fmaxf(largest, scores[i / 2][2 * half + i % 2]); });
    largest = AlongRow(largest, [](float a, float b) { return fmaxf(a, b); });
    // A later tile may still bring a score that counts.
    const float shift = largest == -INFINITY ? 0 : largest;
    const float decay = __expf(largest_[half] - shift);
    largest_[half] = largest;
    sums_[half] *= decay;
    Unrolled<kValuePieces * 2>([&](int i) { mixed_[i / 2][2 * half + i % 2] *= decay; });
    Unrolled<kKeyPieces * 2>([&](int i) {
      float& score = scores[i / 2][2 * half + i % 2];
      score = __expf(score - shift);
      sums_[half] += score;
    });
  }

  __device__ void MixValues(const Tile<T, kSize>& values, const Sums (&weights)[kKeyPieces]) {
    Unrolled<kTile / 16>([&](int step) {
      Factor p;
      Unrolled<4>([&](int i) {
        const Sums& piece = weights[2 * step + i / 2];
        p[i] = Pack<T>(piece[i % 2 * 2], piece[i % 2 * 2 + 1]);
      });
      Unrolled<kValuePieces / 2>([&](int pair) {
        Factor v;
        LoadFactor<true>(v, &values[step * 16 + lane() % 16][pair * 16 + lane() / 16 * 8]);
        MultiplyAdd<T>(mixed_[2 * pair], p, v[0], v[1]);
        MultiplyAdd<T>(mixed_[2 * pair + 1], p, v[2], v[3]);
      });
    });
  }

  __device__ void Store(int half) const {
    const float sum = AlongRow(sums_[half], [](float a, float b) { return a + b; });
    if (QueryOf(half) >= job_.queries) return;
    // The weights are NaN if a score is, or if all scores are -infinity.
    const bool guarded = job_.masks.guard_nan && !(sum > 0);
    const float inverse = 1 / sum;
    T* y = job_.y.Row<T>(batch_, head_, QueryOf(half));
    Unrolled<kValuePieces>([&](int piece) {
      const int column = ColumnOf(4 * piece);
      if (column >= job_.value_size) return;
      const uint32_t pair =
          Pack<T>(mixed_[piece][2 * half] * inverse, mixed_[piece][2 * half + 1] * inverse);
      *reinterpret_cast<uint32_t*>(y + column) = guarded ? 0 : pair;
    });
  }

  const AttentionJob& job_;
  Tiles<T, kSize>& tiles_;
  uint32_t batch_;
  uint32_t head_;
  int first_query_;
  float largest_[2] = {-INFINITY, -INFINITY};
  float sums_[2] = {};  // Of this thread's weights alone.
  Sums mixed_[kValuePieces] = {};
};

template <class T, int kSize>
__global__ void __launch_bounds__(kThreads, kSize <= 64 ? 4 : 2)
    Attention(const __grid_constant__ AttentionJob job) {
  extern __shared__ uint4 shared[];
  AwaitPredecessor();
  Attender<T, kSize>(job, *reinterpret_cast<Tiles<T, kSize>*>(shared)).Run();
}

template <class T, int kSize = 32>
void LaunchForSize(const AttentionJob& job, int64_t blocks, cudaStream_t stream) {
  if constexpr (kSize < kLargestHead) {
    if (std::max(job.key_size, job.value_size) > kSize) {
      return LaunchForSize<T, 2 * kSize>(job, blocks, stream);
    }
  }
  Launch<Attention<T, kSize>>({blocks, kThreads, sizeof(Tiles<T, kSize>)}, job, stream);
}

}  // namespace

bool FusesAttention(int64_t key_size, int64_t value_size) {
  return std::max(key_size, value_size) <= kLargestHead && value_size % 2 == 0;
}

void LaunchAttention(const Masking& masking, const BoundView& q, const BoundView& k,
                     const BoundView& v, const BoundView& y, cudaStream_t stream) {
  const AttentionJob job = {.q = Heads(q),
                            .k = Heads(k),
                            .v = Heads(v),
                            .y = Heads(y),
                            .masks = Masks(masking),
                            .query_tiles = Divisor(DivideUp(y.dims[2], kTile)),
                            .heads = Divisor(y.dims[1]),
                            .heads_in_group = Divisor(y.dims[1] / k.dims[1]),
                            .queries = static_cast<int>(y.dims[2]),
                            .keys = static_cast<int>(k.dims[2]),
                            .key_size = static_cast<int>(k.dims[3]),
                            .value_size = static_cast<int>(y.dims[3])};
  const int64_t blocks = y.dims[0] * y.dims[1] * job.query_tiles.value();
  if (y.dtype == DataType::kFloat16) {
    LaunchForSize<__half>(job, blocks, stream);
  } else {
    LaunchForSize<__nv_bfloat16>(job, blocks, stream);
  }
}

}  // namespace rt2::cuda
