// How the elements of a weight are stored. The compiler and every device share these definitions,
// and a released one never changes. docs/om-format.md describes each, and how to add one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/base/integers.h"

namespace rt2 {

struct Tile;

// The numbers are stored in OM files.
enum class Encoding : uint8_t {
  kPlain,
  kPanels,
  kBfloat16Panels,
  kInt8Panels,
  kScaledFloat16,
  kScaledBfloat16,
  kScaledInt8,
  kScaledInt8ToFloat16,
  kScaledInt8ToBfloat16,
  kInt16Panels,
  kScaledInt8Pairs,
  kUint2Panels,
  kUint4Panels,
  kUint8Panels,
};

// A tensor [..., depth, columns] as `count` matrices, each the right factor of a product.
struct MatrixShape {
  int64_t count = 1;
  int64_t depth = 1;
  int64_t columns = 1;

  // Axes that are missing count as 1.
  static MatrixShape Of(std::span<const int64_t> dims);
};

// Some rows and columns of one of the matrices.
struct MatrixBlock {
  int64_t matrix = 0;
  Range rows;
  Range columns;
};

// Matrices to pack, wherever they lie. Strides are in elements.
struct MatrixSource {
  const std::byte* data = nullptr;
  DataType dtype = DataType::kUndefined;
  int64_t matrix_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  // The rows of a convolution's filter come in so many equal parts, which begin tap_stride apart.
  int64_t taps = 1;
  int64_t tap_stride = 0;
  // For scaled_panels.h, with an entry for each column of each matrix. Null stands for zeros or
  // ones.
  const std::byte* zeros = nullptr;  // Of the data's type.
  const float* scales = nullptr;
  const float* gains = nullptr;
};

// A panel is [rounded depth / interleave, 16, interleave]: see panels.h.
struct PanelLayout {
  DataType stored = DataType::kUndefined;  // Undefined if it is the logical type.
  int64_t interleave = 1;                  // So many rows of a column lie side by side.
  int64_t depth_multiple = 1;              // Rows of zeros round the depth up to it.
  int64_t sharing = 1;                     // So many rows share each stored element.
};

// One encoding. Types and shapes are logical: those of what `unpack` yields.
struct Codec {
  std::string_view name;  // It is stored in OM files, as a feature.
  bool (*holds)(DataType dtype);
  PanelLayout layout;
  int64_t (*bytes)(DataType dtype, const MatrixShape& shape);
  // `to` is zeroed, and aligned to kWeightAlignment.
  void (*pack)(const MatrixSource& source, const MatrixShape& shape, std::byte* to);
  // The block's first element goes to to.data.
  void (*unpack)(const std::byte* from, DataType dtype, const MatrixShape& shape,
                 const MatrixBlock& block, const Tile& to);
};

// Of each weight, and of any other operand that is not plain.
inline constexpr size_t kWeightAlignment = 64;

// In the order of the enum.
std::span<const Codec* const> Codecs();
inline const Codec& CodecOf(Encoding encoding) { return *Codecs()[static_cast<size_t>(encoding)]; }

// The type of the elements in the panels.
inline DataType StoredType(Encoding encoding, DataType dtype) {
  const DataType stored = CodecOf(encoding).layout.stored;
  return stored != DataType::kUndefined ? stored : dtype;
}

// That of the elements which a Lookup step gives. Scales that were chosen by `pack` are known only
// to the file, so the step applies them.
inline DataType LookupType(Encoding encoding, DataType dtype) {
  return encoding == Encoding::kInt16Panels ? dtype : StoredType(encoding, dtype);
}

// For dims that keep to format/limits.h.
int64_t EncodedBytes(Encoding encoding, DataType dtype, std::span<const int64_t> dims);

// Writes all the elements of a tensor, row-major with no gaps.
void UnpackTensor(Encoding encoding, DataType dtype, std::span<const int64_t> dims,
                  const std::byte* from, std::byte* to);

}  // namespace rt2
