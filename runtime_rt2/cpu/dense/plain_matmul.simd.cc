#include "runtime_rt2/cpu/dense/plain_matmul.h"

#include <algorithm>
#include <cstring>

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr int kTileRows = 4;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kTileBytes = kTileVectors * kByteLanes;

template <class T, int kRows>
void MultiplyTile(const PlainBlock& block, int64_t row, int64_t byte) {
  // The compiler's own vectors, since Highway's cannot multiply 64-bit integers.
  using Vector [[gnu::vector_size(kByteLanes)]] = T;
  const int64_t bytes = std::min(kTileBytes, block.bytes - byte);
  const auto copy = [bytes](void* to, const void* from) RT2_INLINE_LAMBDA {
    bytes == kTileBytes ? std::memcpy(to, from, kTileBytes) : std::memcpy(to, from, bytes);
  };
  Vector sums[kRows][kTileVectors];
  RT2_UNROLL
  for (int r = 0; r < kRows; ++r) {
    Vector earlier[kTileVectors] = {};
    if (block.adds) copy(earlier, block.c.row(row + r) + byte);
    RT2_UNROLL
    for (int v = 0; v < kTileVectors; ++v) sums[r][v] = earlier[v];
  }
  const StridedMatrix a = block.a.At(row, 0);
  for (int64_t k = 0; k < block.depth; ++k) {
    RT2_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      Vector weights;
      std::memcpy(&weights, block.b + k * PlainBlock::kStripBytes + byte + v * kByteLanes,
                  sizeof weights);
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r)
        sums[r][v] += *reinterpret_cast<const T*>(a.At(r, k).data) * weights;
    }
  }
  RT2_UNROLL
  for (int r = 0; r < kRows; ++r) {
    Vector results[kTileVectors];
    RT2_UNROLL
    for (int v = 0; v < kTileVectors; ++v) results[v] = sums[r][v];
    copy(block.c.row(row + r) + byte, results);
  }
}

template <class T>
void Multiply(const PlainBlock& block) {
  for (int64_t byte = 0; byte < block.bytes; byte += kTileBytes) {
    int64_t row = 0;
    for (; row + kTileRows <= block.rows; row += kTileRows)
      MultiplyTile<T, kTileRows>(block, row, byte);
    for (; row < block.rows; ++row) MultiplyTile<T, 1>(block, row, byte);
  }
}

}  // namespace

const PlainKernels kPlainKernels = {Multiply<double>, Multiply<uint32_t>, Multiply<uint64_t>};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
