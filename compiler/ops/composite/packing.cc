// Codes of a few bits, packed into words and back. Both go by way of single bits.
#include <bit>

#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

// `group` codes below `radix` form one number of `width` bits.
struct Packing {
  int64_t radix;
  int64_t group;
  int64_t width;
};

Packing PackingOf(const Expansion& op) {
  const std::optional<int64_t> bits = OptionalInt(op, "bits");
  if (bits >= 1 && bits <= 8) return {int64_t{1} << *bits, 1, *bits};
  const int64_t radix = OptionalInt(op, "radix").value_or(0);
  if (bits || radix < 2 || radix > 256)
    op.Fail(Code::kShapeMismatch, "it needs `bits` from 1 to 8, or a `radix` from 2 to 256");
  const int64_t group = PositiveInt(op, "group_size");
  Expr numbers = 1;
  for (int64_t i = 0; i < group; ++i) numbers = numbers * radix;
  return {radix, group,
          static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(*numbers.constant() - 1)))};
}

Array Powers(Expansion& op, int64_t radix, int64_t count) {
  Dims powers = {1};
  while (std::ssize(powers) < count) powers.push_back(powers.back() * radix);
  return Sizes(op, powers);
}

// Both work along the last axis, the least significant digit first.
Array ToDigits(Array x, int64_t radix, int64_t count) {
  return (x.Unsqueeze(-1) / Powers(x.op(), radix, count) % radix)
      .MergeAxes(x.rank() - 1, x.rank() + 1);
}

Array FromDigits(Array x, int64_t radix, int64_t count, Expr numbers) {
  const Array digits =
      x.Pad(-1, 0, (numbers * count) - x.dim(-1), 0).SplitAxis(-1, {numbers, count});
  return (digits * Powers(x.op(), radix, count)).Sum({-1}).Without({-1});
}

int64_t BitsOf(DataType dtype) { return 8 * static_cast<int64_t>(SizeOf(dtype)); }

Array PackBits(Expansion& op, Array x) {
  const auto [radix, group, width] = PackingOf(op);
  const auto word = op.attr<DataType>("output_type");
  const int64_t axis = Int(op, "axis");
  const Array numbers = FromDigits(x.As(DataType::kInt64).MoveAxis(axis, -1), radix, group,
                                   CeilDiv(x.dim(axis), group));
  const Array bits = ToDigits(numbers, 2, width);
  return FromDigits(bits, 2, BitsOf(word), CeilDiv(bits.dim(-1), BitsOf(word)))
      .MoveAxis(-1, axis)
      .As(word);
}

Array Unpack(Expansion& op, Array x, Array count) {
  const auto [radix, group, width] = PackingOf(op);
  const int64_t axis = Int(op, "axis");
  const Expr codes = count.ReadInt();
  const Expr words = CeilDiv(CeilDiv(codes, group) * width, BitsOf(x.dtype()));
  op.Require(Equal(x.dim(axis), words), "{} codes take {} words, but it has {}",
             {codes, words, x.dim(axis)});
  const Array bits = ToDigits(x.As(DataType::kInt64).MoveAxis(axis, -1), 2, BitsOf(x.dtype()));
  const Array numbers = FromDigits(bits, 2, width, Max(CeilDiv(codes, group), 0));
  return ToDigits(numbers, radix, group)
      .Slice(-1, 0, codes)
      .MoveAxis(-1, axis)
      .As(DataType::kUint8);
}

std::vector<OpDef> PackingOps() {
  const std::vector<AttrDef> codes = {{"axis", -1},
                                      AttrDef::Optional("bits", AttrType::kInt),
                                      AttrDef::Optional("radix", AttrType::kInt),
                                      AttrDef::Optional("group_size", AttrType::kInt)};
  std::vector<AttrDef> with_word = codes;
  with_word.emplace_back("output_type", DataType::kUint8);
  return {
      {.name = "PackBits",
       .doc = "ONNX's Pack: small codes packed into words along `axis`.",
       .inputs = {"x"},
       .attrs = with_word,
       .expand = Formula(PackBits)},
      {.name = "Unpack",
       .doc = "The first `count` codes that PackBits packed.",
       .inputs = {"x", "count"},
       .attrs = codes,
       .expand = Formula(Unpack)},
  };
}

const BuiltinOps kOps(PackingOps);

}  // namespace
}  // namespace ge::composite
