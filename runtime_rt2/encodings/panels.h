// What the encodings of packed weights share. Each matrix is cut into panels of 16 columns, the
// last padded with zeros, so that a product reads each panel front to back. A vector target takes
// as many panels side by side as its registers hold, so the layout does not depend on the machine.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/encodings/source.h"
#include "runtime_rt2/simd/tile.h"

namespace rt2 {

inline constexpr int64_t kPanelWidth = 16;

constexpr int64_t PanelCount(int64_t columns) { return DivideUp(columns, kPanelWidth); }

// Of one panel.
constexpr int64_t PanelElements(const PanelLayout& layout, int64_t depth) {
  return RoundUp(depth, layout.depth_multiple) / layout.sharing * kPanelWidth;
}
inline int64_t PanelBytes(Encoding encoding, DataType dtype, int64_t depth) {
  return PanelElements(CodecOf(encoding).layout, depth) *
         static_cast<int64_t>(SizeOf(StoredType(encoding, dtype)));
}

// Of all panels of all matrices.
constexpr int64_t StoredElements(const PanelLayout& layout, const MatrixShape& shape) {
  return shape.count * PanelCount(shape.columns) * PanelElements(layout, shape.depth);
}

// Where an element lies among them.
constexpr int64_t StoredIndex(const PanelLayout& layout, const MatrixShape& shape, int64_t matrix,
                              int64_t row, int64_t column) {
  const int64_t panel = matrix * PanelCount(shape.columns) + column / kPanelWidth;
  return panel * PanelElements(layout, shape.depth) +
         (row / layout.interleave * kPanelWidth + column % kPanelWidth) * layout.interleave +
         row % layout.interleave;
}

// Like Codec::unpack, but it leaves the elements in their StoredType, with no zero or scale
// applied.
void UnpackStored(Encoding encoding, const std::byte* from, DataType dtype,
                  const MatrixShape& shape, const MatrixBlock& block, const Tile& to);

// Cuts the panels into blocks that begin at multiples of 32 rows, and calls visit(block) for each,
// in an order that reads the source front to back.
template <class Visit>
void ForEachPanelBlock(const MatrixSource& source, const MatrixShape& shape, const Visit& visit) {
  const int64_t rows = source.column_stride == 1 ? 32 : shape.depth;
  for (int64_t matrix = 0; matrix < shape.count; ++matrix) {
    for (int64_t row = 0; row < shape.depth; row += rows) {
      for (int64_t column = 0; column < shape.columns; column += kPanelWidth) {
        visit(MatrixBlock{matrix,
                          {row, std::min(shape.depth, row + rows)},
                          {column, std::min(shape.columns, column + kPanelWidth)}});
      }
    }
  }
}

// The same with the elements: visit(block, elements) gets them as [rows, 16], where `padding` fills
// the last columns, and the rows up to a multiple of 32.
template <class T, class Visit>
void ReadPanelBlocks(const MatrixSource& source, const MatrixShape& shape, T padding,
                     const Visit& visit) {
  std::vector<T> elements;
  ForEachPanelBlock(source, shape, [&](const MatrixBlock& block) {
    const auto size = static_cast<size_t>(RoundUp(block.rows.size(), 32) * kPanelWidth);
    const bool whole = block.rows.size() * block.columns.size() == std::ssize(elements);
    if (!whole || size != elements.size()) elements.assign(size, padding);
    ReadBlock(source, shape, block, reinterpret_cast<std::byte*>(elements.data()), kPanelWidth);
    visit(block, static_cast<const T*>(elements.data()));
  });
}

// Stores encode(element) for each element, of type T, of the source. encode(zero) must be 0.
template <PanelLayout kLayout, class T, class Stored, class Encode>
void EncodePanels(const MatrixSource& source, const MatrixShape& shape, T zero, Stored* panels,
                  const Encode& encode) {
  constexpr int64_t kInterleave = kLayout.interleave;
  constexpr int64_t kLine = kInterleave * kPanelWidth;
  ReadPanelBlocks(source, shape, zero, [&](const MatrixBlock& block, const T* from) {
    Stored* to =
        panels + StoredIndex(kLayout, shape, block.matrix, block.rows.begin, block.columns.begin);
    for (int64_t row = 0; row < block.rows.size(); row += kInterleave, from += kLine, to += kLine) {
      Stored line[kLine];  // It cannot alias the source, so the loops become vector code.
      for (int64_t column = 0; column < kPanelWidth; ++column) {
#ifndef __CUDACC__  // nvcc rejects it.
#pragma GCC unroll 8
#endif
        for (int64_t i = 0; i < kInterleave; ++i)
          line[column * kInterleave + i] = encode(from[i * kPanelWidth + column]);
      }
      std::memcpy(to, line, sizeof line);
    }
  });
}

// Writes decode(stored element, its column) for each element of the block.
template <PanelLayout kLayout, class Stored, class Decode>
void DecodePanels(const Stored* panels, const MatrixShape& shape, const MatrixBlock& block,
                  const Tile& to, const Decode& decode) {
  for (int64_t column = block.columns.begin; column < block.columns.end; ++column) {
    const Stored* top = panels + StoredIndex(kLayout, shape, block.matrix, 0, column);
    std::byte* target = to.at(0, column - block.columns.begin);
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row, target += to.row_step) {
      const auto element = decode(top[StoredIndex(kLayout, {}, 0, row, 0)], column);
      std::memcpy(target, &element, sizeof element);
    }
  }
}

}  // namespace rt2
