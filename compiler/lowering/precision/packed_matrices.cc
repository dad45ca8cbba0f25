#include "compiler/lowering/precision/packed_matrices.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "compiler/lowering/core/byte_tensors.h"
#include "compiler/lowering/core/matching.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

// Null if every column has the default.
Value* ColumnVector(LazyBuilder& builder, DataType dtype, std::vector<double> numbers,
                    int64_t columns) {
  if (numbers.empty()) return nullptr;
  const double first = numbers[0];
  numbers.resize(columns, first);
  return builder->Const(Tensor::FromFloats(dtype, {columns}, numbers));
}

Value* Encode(LazyBuilder& builder, Value* weight, Value* codes, Coding coding,
              WeightFormat format) {
  using Channel = Coding::Channel;
  for (Channel& channel : coding.channels) channel.scale /= channel.divisor;
  const rt2::MatrixShape shape = rt2::MatrixShape::Of(format.shape);
  const int64_t columns = shape.count * shape.columns;
  format.dtype = rt2::CodecOf(format.encoding).holds(DataType::kInt8) && HoldsBytes(*codes)
                     ? DataType::kInt8
                     : DataType::kFloat;
  return AddEncodedWeight(
      {weight, codes, ColumnVector(builder, coding.codes, coding.Each(&Channel::zero), columns),
       ColumnVector(builder, DataType::kFloat, coding.Each(&Channel::scale), columns),
       ColumnVector(builder, DataType::kFloat, coding.Each(&Channel::gain), columns)},
      format);
}

}  // namespace

bool IsWorthDecoding(const Value& constant) {
  constexpr int64_t kFewestElements = 1 << 14;
  return CountOf(constant.dims()) >= kFewestElements;
}

Matrix::Matrix(LazyBuilder& builder, Value* constant, int64_t rows)
    : base(constant), base_rows(rows), base_columns(*constant->dims().back().constant()) {
  if (rows > 0) base_columns = CountOf(constant->dims()) / rows;
  while (true) {
    const Node& view = base->producer();
    if (SwapsLastAxes(MadeBy(base, "Transpose")) && base->dims().back() == base_columns &&
        base->dims().end()[-2] == base_rows) {
      std::swap(base_rows, base_columns);
      transposed = !transposed;
    } else if (!view.Is("Reshape")) {
      break;
    }
    base = view.input(0);
  }
  // The Reshape of a Const is another Const, so all of them take one shape.
  const Dims dims = {base_rows, base_columns};
  if (base->constant() != nullptr && base->dims() != dims) base = builder->Reshape(base, dims);
}

std::vector<Packing>& PackedMatrices::Of(const Matrix& matrix) {
  return packings_[rt2::Text("{} {}", ConstantKey(*matrix.base), matrix.base_rows)];
}

Value* EncodeMatrix(LazyBuilder& builder, Value* weight, const Matrix& matrix,
                    const Packing& packing) {
  WeightFormat format = {.encoding = packing.encoding,
                         .shape = {matrix.base_rows, matrix.base_columns},
                         .strides = {.row_stride = matrix.base_columns, .column_stride = 1},
                         .transposed = packing.transposed != matrix.transposed};
  if (packing.transposed) {
    std::swap(format.shape[0], format.shape[1]);
    std::swap(format.strides.row_stride, format.strides.column_stride);
  }
  return Encode(builder, weight, matrix.base, packing.coding, std::move(format));
}

Value* EncodeFilter(LazyBuilder& builder, Value* weight, Value* codes,
                    std::optional<int64_t> groups, rt2::Encoding encoding, const Coding& coding) {
  const Ints dims = *Constants(weight->dims());
  const int64_t outputs = dims[0] / groups.value_or(1);
  const int64_t taps = ElementCount(std::span(dims).subspan(2));
  const int64_t depth = taps * dims[1];
  return Encode(builder, weight, codes, coding,
                {.encoding = encoding,
                 .shape = groups ? Ints{*groups, depth, outputs} : Ints{depth, outputs},
                 .strides = {.matrix_stride = outputs * depth,
                             .row_stride = taps,
                             .column_stride = depth,
                             .taps = taps,
                             .tap_stride = 1}});
}

}  // namespace ge
