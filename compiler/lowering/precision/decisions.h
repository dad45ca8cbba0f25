// What the precision stage decides, as it stands in a core graph and in its dump. Emission reads
// these, and knows neither the precision mode nor which nodes are kept.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ops/builder.h"
#include "runtime_rt2/encodings/encoding.h"

namespace ge {

// The type to which a node's factors may be rounded. Products, convolutions and attention have one,
// and so has any node that must stay in float32. kInt16 allows only the 16-bit products of
// encodings/int16_blocks.h, and kFloat16 allows them too.
std::optional<DataType> NumberFormatOf(const Node& node);
void SetNumberFormat(Node& node, DataType format);

// The type in which a device may keep a float32 tensor. One with none is kept like the tensors that
// share its memory, and so by default in float32.
std::optional<DataType> StorageOf(const Value& value);
void SetStorage(const Value& value, DataType storage);

// An EncodedWeight node gives its first input unchanged, and says how it is stored.
enum EncodedWeightPort : size_t {
  kUnencoded,
  kCodes,  // What is packed.
  // Vectors with an entry for each column, as in rt2::MatrixSource. Each may be absent.
  kColumnZeros,
  kColumnScales,
  kColumnGains,
};

struct WeightFormat {
  rt2::Encoding encoding = rt2::Encoding::kPanels;
  DataType dtype = DataType::kFloat;  // It and the shape are logical.
  Ints shape;                         // [groups, depth, columns], or one matrix.
  rt2::MatrixSource strides;          // Where the matrices lie in the codes.
  bool transposed = false;            // The reader multiplies by the transpose of what is stored.
};

// The format of a value that an EncodedWeight gives.
std::optional<WeightFormat> WeightFormatOf(const Value& value);
Value* AddEncodedWeight(std::vector<Value*> inputs, const WeightFormat& format);

// Adds a Lookup: the stored elements of some rows (axis 0) or columns of an encoded matrix, or of
// all if there are no indices. Each becomes a row of the result.
Value* AddLookup(Builder& builder, Value* encoded, size_t axis, Value* indices);

}  // namespace ge
