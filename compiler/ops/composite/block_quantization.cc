#include "compiler/ops/composite/block_quantization.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/ops/formula.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/encodings/code_panels.h"

namespace ge::composite {
namespace {

using rt2::DivideUp;

constexpr int64_t kLargestSize = int64_t{1} << 30;
constexpr int64_t kLevelOfBytes = 4;  // As MatMulNBits' accuracy_level.

// The values of MatMulBnb4's codes, by its quant_type: FP4, and NF4.
constexpr float kBnb4Levels[2][16] = {
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3, -1,
     -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    {-1, -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F, -0.0910500363F,
     0, 0.0795802996F, 0.160930201F, 0.246112302F, 0.337915242F, 0.440709829F, 0.562617004F,
     0.722956836F, 1}};

Array Constant(Expansion& op, Tensor tensor) { return {op, op.builder().Const(std::move(tensor))}; }

int64_t Bits(const OpCall& op) {
  const auto bits = op.attr<int64_t>("bits");
  if (bits != 2 && bits != 4 && bits != 8)
    op.Fail(Code::kUnsupported, "`bits` must be 2, 4 or 8, not {}", bits);
  return bits;
}

// One that keeps the products of such sizes from overflowing.
int64_t Size(const OpCall& op, std::string_view key) {
  const auto size = op.attr<int64_t>(key);
  if (size < 1 || size > kLargestSize)
    op.Fail(Code::kShapeMismatch, "`{}` must be from 1 to {}, not {}", key, kLargestSize, size);
  return size;
}

Array Shaped(Array x, std::string_view name, const Dims& dims) {
  x.op().Require(Equal(x.count(), Product(dims)),
                 rt2::Text("its {} has {{}} elements, where its sizes ask for {{}}", name),
                 {x.count(), Product(dims)});
  return x.Reshape(dims);
}

void RequireType(Array x, std::string_view name, bool fits, std::string_view types) {
  if (!fits)
    x.op().Fail(Code::kShapeMismatch, "its {} must be {}, not {}", name, types, Name(x.dtype()));
}

// The first `count` codes of each row.
Array Unpacked(Array bytes, int64_t bits, Expr count) {
  Array codes = bytes.As(DataType::kInt32);
  if (bits < 8) {
    Ints places;
    for (int64_t bit = 0; bit < 8; bit += bits) places.push_back(int64_t{1} << bit);
    const Array divisors =
        Constant(bytes.op(), Tensor::FromInts(DataType::kInt32, {std::ssize(places)}, places));
    codes = (codes.Unsqueeze(2) / divisors % (1 << bits)).MergeAxes(1, 3);
  }
  return codes.Slice(1, 0, count);
}

Array ZerosAsFloats(Array zeros, int64_t bits, Expr blocks) {
  return (IsFloat(zeros.dtype()) ? zeros : Unpacked(zeros, bits, blocks)).As(DataType::kFloat);
}

Array DequantizeBlocks(Expansion& op, Array bytes, Array scales, Array zeros, Array order) {
  const int64_t bits = Bits(op);
  const int64_t depth = Size(op, "depth");
  const auto spread = [&](Array numbers) {
    return numbers.Gather(1, Iota(op, depth) / Int(op, "block_size"));
  };
  Array codes = Unpacked(bytes, bits, depth);
  if (order) codes = codes.Gather(1, order);
  const auto& levels = op.attr<std::vector<double>>("levels");
  Array values = codes.As(DataType::kFloat);
  if (!levels.empty()) {
    values = Constant(op, Tensor::FromFloats(DataType::kFloat, {std::ssize(levels)}, levels))
                 .Gather(0, codes);
  } else if (zeros) {
    values = values - spread(ZerosAsFloats(zeros, bits, scales.dim(1)));
  } else {
    values = values - Int(op, "zero");
  }
  return (values * spread(scales.As(DataType::kFloat))).As(op.attr<DataType>("dtype"));
}

// Packing relies on all of this.
void InferDequantizeBlocks(Inference& op) {
  const int64_t bits = Bits(op);
  const int64_t depth = Size(op, "depth");
  const int64_t blocks = DivideUp(depth, Size(op, "block_size"));
  op.RequireRank(kBlockCodes, 2);
  const Expr rows = op.dims(kBlockCodes)[0];
  const auto is = [&](size_t port, bool floats, const Dims& dims) {
    const DataType dtype = op.dtype(port);
    return (floats ? IsFloat(dtype) : SizeOf(dtype) == 1) && op.dims(port) == dims;
  };
  const bool fits = SizeOf(op.dtype(kBlockCodes)) == 1 &&
                    op.dims(kBlockCodes)[1].bounds().min >= DivideUp(depth * bits, 8) &&
                    is(kBlockScales, true, {rows, blocks}) &&
                    (!op.has(kBlockZeros) || is(kBlockZeros, true, {rows, blocks}) ||
                     is(kBlockZeros, false, {rows, DivideUp(blocks * bits, 8)})) &&
                    (!op.has(kBlockOrder) || op.dims(kBlockOrder) == Dims{depth});
  if (!fits)
    op.Fail(Code::kShapeMismatch, "its codes, scales and zero points do not fit each other");
  op.SetOutput(0, op.attr<DataType>("dtype"), Dims{rows, depth});
}

bool HasNoStep(const Node& node) {
  const auto suits = [](const Value* input) {
    return input == nullptr || (IsFixed(*input) && input->dtype() != DataType::kDouble);
  };
  return !std::ranges::all_of(node.inputs(), suits) ||
         Product(node.input(kBlockCodes)->dims()).bounds().max <= kMostFoldedCodes ||
         node.attr<int64_t>("block_size") % rt2::kCodeDepthUnit != 0;
}

// The order of the depth in which each block's members lie together, if they fill their blocks.
std::optional<Ints> OrderOfGroups(Array groups, int64_t block_size) {
  if (groups.value()->constant() == nullptr) return std::nullopt;
  const Ints blocks = groups.value()->constant()->ToInts();
  Ints order = AxesBetween(0, std::ssize(blocks));
  std::ranges::stable_sort(order, {}, [&](int64_t k) { return blocks[k]; });
  for (int64_t k = 0; k < std::ssize(order); ++k) {
    if (blocks[order[k]] != k / block_size) return std::nullopt;
  }
  return order;
}

Array MatMulNBits(Expansion& op, Array x, Array codes, Array scales, Array zeros, Array groups,
                  Array bias) {
  const int64_t bits = Bits(op);
  const int64_t depth = Size(op, "K");
  const int64_t rows = Size(op, "N");
  const int64_t block_size = Size(op, "block_size");
  const int64_t blocks = DivideUp(depth, block_size);
  RequireType(x, "x", IsFloat(x.dtype()) && x.dtype() != DataType::kDouble, "float32 or narrower");
  RequireType(codes, "weight", codes.dtype() == DataType::kUint8, "uint8");
  op.Require(Equal(x.dim(-1), depth), "x has {} columns, but K is {}", {x.dim(-1), depth});
  const auto finished = [&](Array y) {
    return (bias ? y + Shaped(bias, "bias", {rows}).Widened() : y).As(op.dtype(0));
  };
  x = x.Widened();
  // An empty weight stands for a projection that is left out.
  if (codes.count() == 0)
    return finished(x.Like(0).BroadcastTo(Joined(x.dims(0, x.rank() - 1), {rows})));

  RequireType(scales, "scales", IsFloat(scales.dtype()), "floats");
  codes = Shaped(codes, "weight", {rows, blocks * DivideUp(block_size * bits, 8)});
  scales = Shaped(scales, "scales", {rows, blocks});
  if (zeros) {
    const bool packed = zeros.dtype() == DataType::kUint8;
    RequireType(zeros, "zero_points", packed || IsFloat(zeros.dtype()), "uint8 or floats");
    zeros = Shaped(zeros, "zero_points", {rows, packed ? DivideUp(blocks * bits, 8) : blocks});
  }
  Attrs attrs = {{"bits", bits},
                 {"depth", depth},
                 {"block_size", block_size},
                 {"zero", int64_t{1} << (bits - 1)},
                 {"byte_activations", Int(op, "accuracy_level") == kLevelOfBytes}};
  Array order;
  if (groups) {
    RequireType(groups, "g_idx", IsInteger(groups.dtype()), "integers");
    // It may be padded like the weight.
    if (groups.count() != blocks * block_size) groups = Shaped(groups, "g_idx", {depth});
    groups = groups.Flatten().Slice(0, 0, depth);
    const std::optional<Ints> sorted = OrderOfGroups(groups, block_size);
    if (!sorted) {
      scales = scales.Gather(1, groups);
      if (zeros) zeros = ZerosAsFloats(zeros, bits, blocks).Gather(1, groups);
      attrs["block_size"] = int64_t{1};
    } else if (!std::ranges::is_sorted(*sorted)) {
      order = Constant(op, Tensor::FromInts(DataType::kInt32, {depth}, *sorted));
      x = x.Gather(x.rank() - 1, order);
    }
  }
  return finished(
      MatMul(x, Apply("DequantizeBlocks", {codes, scales, zeros, order}, attrs).Transposed()));
}

// Its blocks run on from one row to the next.
Array Bnb4Weights(Expansion& op, Array bytes, Array scales, int64_t rows, int64_t depth) {
  const int64_t type = Int(op, "quant_type");
  if (type != 0 && type != 1)
    op.Fail(Code::kUnsupported, "`quant_type` must be 0 (FP4) or 1 (NF4), not {}", type);
  const int64_t block_size = Size(op, "block_size");
  if (block_size % 2 != 0) op.Fail(Code::kUnsupported, "`block_size` must be even");
  const int64_t count = rows * depth;
  const int64_t blocks = DivideUp(count, block_size);
  scales = Shaped(scales, "absmax", {blocks});
  bytes = Shaped(bytes, "weight", {DivideUp(count, 2)});
  bytes = bytes % 16 * 16 + bytes / 16;  // Its first code is in the high bits.
  const auto dequantized = [&](Array codes, Array factors, int64_t columns, int64_t size) {
    const float* levels = kBnb4Levels[type];
    return Apply("DequantizeBlocks", {codes, factors},
                 {{"bits", int64_t{4}},
                  {"depth", columns},
                  {"block_size", size},
                  {"levels", std::vector<double>(levels, levels + 16)}});
  };
  // So many weights lie in one row and one block.
  const int64_t piece = std::gcd(depth, block_size);
  const Tensor* known = scales.value()->constant();
  if (piece < block_size && (piece % rt2::kCodeDepthUnit != 0 || known == nullptr)) {
    const Array whole = bytes.Pad(0, 0, blocks * block_size / 2 - bytes.dim(0), 0);
    return dequantized(whole.Reshape({blocks, block_size / 2}), scales.Unsqueeze(1), block_size,
                       block_size)
        .Flatten()
        .Slice(0, 0, count)
        .Reshape({rows, depth});
  }
  if (piece < block_size) {
    const std::vector<double> all = known->ToFloats();
    std::vector<double> each(count / piece);
    for (size_t i = 0; i < each.size(); ++i) each[i] = all[i * piece / block_size];
    scales = Constant(op, Tensor::FromFloats(scales.dtype(), {std::ssize(each)}, each));
  }
  return dequantized(bytes.Reshape({rows, depth / 2}), scales.Reshape({rows, depth / piece}), depth,
                     piece);
}

Array MatMulBnb4(Expansion& op, Array x, Array codes, Array scales) {
  RequireType(x, "x", IsFloat(x.dtype()) && x.dtype() != DataType::kDouble, "float32 or narrower");
  RequireType(codes, "weight", codes.dtype() == DataType::kUint8, "uint8");
  RequireType(scales, "absmax", IsFloat(scales.dtype()), "floats");
  const Array weights = Bnb4Weights(op, codes, scales, Size(op, "N"), Size(op, "K"));
  return MatMul(x.Widened(), Flag(op, "transB") ? weights.Transposed() : weights).As(x.dtype());
}

Array GatherBlockQuantized(Expansion& op, Array data, Array indices, Array scales, Array zeros) {
  const bool packed = !Flag(op, "unpacked");
  RequireType(data, "data",
              data.dtype() == DataType::kUint8 || (!packed && data.dtype() == DataType::kInt8),
              "uint8, int4 or uint4");
  RequireType(scales, "scales", IsFloat(scales.dtype()), "floats");
  if (zeros) RequireType(zeros, "zero_points", zeros.dtype() == data.dtype(), "like its data");
  const int64_t bits = packed ? Bits(op) : 8;
  const int64_t blocked = data.axis(Int(op, "quantize_axis"));
  if (bits < 8 && blocked != data.rank() - 1)
    op.Fail(Code::kUnsupported,
            "data that is packed in uint8 must be quantised along its last axis");
  const Array table = DequantizedInBlocks(data, scales, zeros, blocked, Size(op, "block_size"),
                                          scales.dtype(), bits, packed ? 1 << (bits - 1) : 0);
  const int64_t axis = table.axis(Int(op, "gather_axis"));
  const Array wide = indices.As(DataType::kInt64);
  const Array inside = (wide >= -table.dim(axis)) & (wide < table.dim(axis));
  const Array rows = table.Gather(axis, Where(inside, wide, 0));
  return Where(inside.Reshape(Joined(indices.dims(), Dims(table.rank() - 1 - axis, 1))), rows, 0);
}

std::vector<OpDef> BlockQuantizationOps() {
  return {
      {.name = "MatMulNBits",
       .doc = "y = x @ weights + bias, for weights [N, K] that are quantised in blocks.",
       .inputs = {"x", "weight", "scales", "zero_points?", "g_idx?", "bias?"},
       .attrs = {{"K", AttrType::kInt},
                 {"N", AttrType::kInt},
                 {"bits", 4},
                 {"block_size", AttrType::kInt},
                 {"accuracy_level", 0}},
       .expand = Formula(MatMulNBits)},
      {.name = "MatMulBnb4",
       .doc = "y = x @ weights, for weights [N, K] in blocks of FP4 or NF4.",
       .inputs = {"x", "weight", "absmax"},
       .attrs = {{"K", AttrType::kInt},
                 {"N", AttrType::kInt},
                 {"block_size", AttrType::kInt},
                 {"quant_type", AttrType::kInt},
                 {"transB", 1}},
       .expand = Formula(MatMulBnb4)},
      {.name = "GatherBlockQuantized",
       .doc = "Gathers from a table that is quantised in blocks. `unpacked` data has one code of 4 "
              "bits in each byte. An index out of range gives zeros.",
       .inputs = {"data", "indices", "scales", "zero_points?"},
       .attrs = {{"gather_axis", 0},
                 {"quantize_axis", 1},
                 {"block_size", 128},
                 {"bits", 4},
                 {"unpacked", false}},
       .expand = Formula(GatherBlockQuantized)},
      {.name = "DequantizeBlocks",
       .doc = "A matrix that is quantised in blocks along its rows.",
       .inputs = {"codes", "scales", "zeros?", "order?"},
       .attrs = {{"bits", AttrType::kInt},
                 {"depth", AttrType::kInt},
                 {"block_size", AttrType::kInt},
                 {"zero", 0},
                 {"levels", std::vector<double>()},
                 {"byte_activations", false},
                 {"dtype", DataType::kFloat}},
       .internal = true,
       .infer = InferDequantizeBlocks,
       .expand = Formula(DequantizeBlocks),
       .expand_if = HasNoStep},
  };
}

const BuiltinOps kOps(BlockQuantizationOps);

}  // namespace

bool IsFixed(const Value& value) {
  return value.constant() != nullptr || value.producer().constant_number().has_value();
}

Array DequantizedInBlocks(Array x, Array scales, Array zeros, int64_t axis, int64_t block_size,
                          DataType dtype, int64_t bits, int64_t zero) {
  const int64_t depth = x.fixed_dim(axis) * (8 / bits);
  // One block may as well be of a size that the steps take.
  if (block_size >= depth) block_size = rt2::RoundUp(depth + 1, 2 * rt2::kCodeDepthUnit);
  const int64_t blocks = DivideUp(depth, block_size);
  Dims dims = x.MoveAxis(axis, -1).dims();
  const Expr rows = Product(std::span(dims).first(dims.size() - 1));
  const auto as_rows = [&](Array array, std::string_view name, Expr columns) {
    if (!array) return array;
    Dims expected = x.dims();
    expected[x.axis(axis)] = columns;
    return Shaped(array, name, expected).MoveAxis(axis, -1).Reshape({rows, columns});
  };
  const Array matrix = Apply("DequantizeBlocks",
                             {as_rows(x, "data", x.dim(axis)), as_rows(scales, "scales", blocks),
                              as_rows(zeros, "zero_points", DivideUp(blocks * bits, 8))},
                             {{"bits", bits},
                              {"depth", depth},
                              {"block_size", block_size},
                              {"zero", zero},
                              {"dtype", dtype}});
  dims.back() = depth;
  return matrix.Reshape(dims).MoveAxis(-1, axis);
}

}  // namespace ge::composite
