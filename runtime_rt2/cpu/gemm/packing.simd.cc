#include "runtime_rt2/cpu/gemm/packing.h"

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// The last piece overlaps the one before it, so `size` is at least kPiece.
template <size_t kPiece>
HWY_INLINE void CopyInPieces(const uint8_t* from, int64_t size, uint8_t* to) {
  const hn::CappedTag<uint8_t, kPiece> piece;
  const int64_t last = size - kPiece;
  for (int64_t done = 0; done < last; done += kPiece)
    hn::StoreU(hn::LoadU(piece, from + done), piece, to + done);
  hn::StoreU(hn::LoadU(piece, from + last), piece, to + last);
}

// Rows are too short to pay for a call to memcpy.
template <size_t kPiece = kByteLanes>
HWY_INLINE void CopyRowsInPieces(ConstAnyRows x, int64_t rows, int64_t bytes, AnyRows y) {
  if (bytes >= int64_t{kPiece} && bytes <= int64_t{2 * kPiece}) {
    const hn::CappedTag<uint8_t, kPiece> piece;
    const int64_t last = bytes - kPiece;
    for (; rows > 0; --rows, x.data += x.stride, y.data += y.stride) {
      hn::StoreU(hn::LoadU(piece, x.Row<uint8_t>(0)), piece, y.Row<uint8_t>(0));
      if (last > 0)
        hn::StoreU(hn::LoadU(piece, x.Row<uint8_t>(0) + last), piece, y.Row<uint8_t>(0) + last);
    }
  } else if (bytes >= int64_t{kPiece}) {
    for (int64_t row = 0; row < rows; ++row)
      CopyInPieces<kPiece>(x.Row<uint8_t>(row), bytes, y.Row<uint8_t>(row));
  } else if constexpr (kPiece > 1) {
    CopyRowsInPieces<kPiece / 2>(x, rows, bytes, y);
  }
}

void Copy(ConstAnyRows x, int64_t rows, int64_t bytes, AnyRows y) {
  CopyRowsInPieces(x, rows, bytes, y);
}

}  // namespace

const PackingKernels kPackingKernels = {Copy};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
