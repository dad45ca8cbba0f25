#include "compiler/ops/core/sequence_type.h"

#include "runtime_rt2/format/limits.h"

namespace ge {
namespace {

// The tensor holds a tag, which tells it from the model's own, the order, the rank and the sizes.
constexpr int64_t kTag = 0x5E9'7A6E'C0DE'4B1D;
constexpr int64_t kHeaderLength = 3;
constexpr int64_t kLength = kHeaderLength + rt2::kMaxRank;

}  // namespace

SequenceType SequenceType::OfElement(const Dims& dims) {
  SequenceType type = {.rank = std::ssize(dims)};
  for (const Expr size : dims) type.sizes.push_back(size.constant().value_or(kVaries));
  return type;
}

std::optional<SequenceType> SequenceType::Decode(const std::optional<Dims>& contents) {
  const std::optional<Ints> numbers = contents ? Constants(*contents) : std::nullopt;
  if (!numbers || numbers->size() != kLength || numbers->front() != kTag) return std::nullopt;
  const int64_t rank = (*numbers)[2];
  if (rank < kNoElement || rank > kLength - kHeaderLength) return std::nullopt;
  const auto sizes = numbers->begin() + kHeaderLength;
  return SequenceType{rank, {sizes, rank > 0 ? sizes + rank : sizes}, (*numbers)[1] != 0};
}

std::optional<SequenceType> SequenceType::In(const Value& value) {
  // The type comes first, since looking at a constant makes a cached build depend on it.
  const bool fits = value.dtype() == DataType::kInt64 && value.type().dims == Dims{kLength};
  return fits ? Decode(value.elements()) : std::nullopt;
}

Dims SequenceType::Encode() const {
  Dims contents = {kTag, in_order ? 1 : 0, rank};
  contents.insert(contents.end(), sizes.begin(), sizes.end());
  contents.resize(kLength);
  return contents;
}

SequenceType SequenceType::Joined(const SequenceType& other) const {
  if (rank == kNoElement) return other;
  if (other.rank == kNoElement) return *this;
  if (rank != other.rank) return {.rank = kVaries};
  SequenceType both = {rank, sizes, in_order && other.in_order};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != other.sizes[axis]) both.sizes[axis] = kVaries;
  }
  return both;
}

std::optional<Dims> SequenceTypeContents(const Value& value) {
  const std::optional<SequenceType> type = SequenceType::In(value);
  return type ? std::optional(type->Encode()) : std::nullopt;
}

std::optional<Dims> JoinSequenceTypes(const std::optional<Dims>& first, const Value& second) {
  const std::optional<SequenceType> a = SequenceType::Decode(first);
  const std::optional<SequenceType> b = a ? SequenceType::In(second) : std::nullopt;
  return a && b ? std::optional(a->Joined(*b).Encode()) : std::nullopt;
}

}  // namespace ge
