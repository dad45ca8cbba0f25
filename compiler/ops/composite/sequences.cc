// Sequences whose lengths, or the positions in which, are known only at run time. Such a sequence
// is packed into four tensors, so that If, Loop and the runtime need know nothing of it:
//
//   values  the elements, each flattened, one after the other
//   table   a row for each element: where it begins in `values`, its count, and its shape
//   slack   the first element's row, the number of spare rows, and the erased part of `values`
//   type    a SequenceType
//
// The rows form a ring, so that both ends are cheap to change. Each formula only appends to a
// tensor or scatters into it, which a Loop does in place. A sequence that is `in_order` has no
// slack.
#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "compiler/ir/not_yet_known.h"
#include "compiler/ops/composite/loops.h"
#include "compiler/ops/core/sequence_type.h"
#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

enum Port : uint8_t { kValues, kTable, kSlack, kType, kFirstArgument };
enum Field : uint8_t { kOffset, kCount, kFirstSize };

Array Input(Expansion& op, size_t port) { return {op, op.node().input(port)}; }

// Unlike a view, it does not keep what it was taken from alive, and so from changing in place.
Array Copy(Array x) { return Apply("Copy", {x}); }

Array RowOf(Array x, Expr offset) {
  return Sizes(x.op(), Joined({offset, x.count()}, x.dims())).Unsqueeze(0);
}

// The flat element of one row, with `axis` moved to the front, after those before it.
Array AppendElement(Expansion& op, Array trip, Array joined, Array values, Array rows) {
  Dims row = rows.At(0, trip.ReadInt()).ReadInts();
  for (Expr& number : row) number = Max(number, 0);
  const Array element = values.Slice(0, row[kOffset], row[kCount]);
  const int64_t axis = Int(op, "axis");
  if (axis == 0) return Concat({joined, element}, 0);
  const Array shaped = element.Reshape({row.begin() + kFirstSize, row.end()});
  return Concat({joined, shaped.MoveAxis(axis, 0).Flatten()}, 0);
}

class Sequence {
 public:
  explicit Sequence(Expansion& op)
      : op_(op), type_(ReadType(op)), values_(Input(op, kValues)), table_(Input(op, kTable)) {
    op.RequireRank(kValues, 1);
    op.RequireRank(kTable, 2);
    if (IsNew()) return;
    // It had no columns for sizes while it was new.
    table_ = table_.Reshape({capacity(), kFirstSize + type_.rank});
    if (type_.in_order) return;
    const Dims slack = Input(op, kSlack).Reshape({3}).ReadInts();
    head_ = Max(slack[0], 0);
    spare_ = Max(slack[1], 0);
    erased_ = Max(slack[2], 0);
  }

  Expr length() const { return IsNew() ? 0 : Max(capacity() - spare_, 0); }

  Array At(Array position) const {
    RequireElements();
    const Expr place = Place(position, length() - 1);
    const Dims row = ReadRow(place);
    Dims dims(row.begin() + kFirstSize, row.end());
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (type_.sizes[axis] != SequenceType::kVaries) dims[axis] = type_.sizes[axis];
    }
    return Copy(values_.Slice(0, row[kOffset], Product(dims))).Reshape(dims);
  }

  void Insert(Array x, Array position) {
    const Expr count = length();
    const Expr place = Place(position, count);
    if (type_.in_order && (IsNew() || place == count)) {
      const bool is_first = IsNew();
      const Array row = Store(x);
      table_ = is_first ? row : Concat({table_, row}, 0);
      return;
    }
    const Array row = Store(x);
    MakeRoom();
    // The shorter side gives way.
    const Expr in_front = position ? Less(place, count - place) : 0;
    Shift(Select(in_front, 0, place), Select(in_front, place, count - place), 1 - (2 * in_front));
    head_ = Slot(-in_front);
    spare_ = spare_ - 1;
    Write(place, row);
  }

  void Erase(Array position) {
    RequireElements();
    const Expr last = length() - 1;
    const Expr place = Place(position, last);
    const Dims row = ReadRow(place);
    if (type_.in_order && place == last) {
      values_ = values_.Slice(0, 0, row[kOffset]);
      table_ = table_.Slice(0, 0, Max(last, 0));
      return;
    }
    const Expr in_front = position ? Less(place, last - place) : 0;
    Shift(Select(in_front, 0, place + 1), Select(in_front, place, last - place),
          (2 * in_front) - 1);
    head_ = Slot(in_front);
    spare_ = spare_ + 1;
    Release(row[kCount]);
  }

  void Replace(Array x, Array position) {
    RequireElements();
    // A negative position counts from the end, which the erasing has moved.
    const Expr from = Place(position, length() - 1);
    const Expr moved = Less(position.ReadInt(), 0);
    RequirePlace(LessEqual(moved, from), "a sequence of {} has no position {}",
                 {length() - 1, position.ReadInt()});
    const Expr erased = ReadRow(from)[kCount];
    const Array row = Store(x);
    Shift(from - 1, moved, 1);
    Write(from - moved, row);
    Release(erased);
  }

  Array Join(int64_t given_axis, bool stacks) const {
    RequireElements();
    const auto axis = static_cast<int64_t>(op_.Axis(given_axis, type_.rank + (stacks ? 1 : 0)));
    const Array rows = type_.in_order ? table_ : table_.Gather(0, Slots(0, length()));
    const bool ragged = !stacks && type_.sizes[axis] == SequenceType::kVaries;
    Dims dims = CommonShape(rows, ragged ? std::optional(axis) : std::nullopt);
    const int64_t first = ragged ? axis : 0;
    const Array flat = type_.in_order && first == 0 ? values_ : Gathered(rows, first);
    if (ragged) {
      std::rotate(dims.begin(), dims.begin() + axis, dims.begin() + axis + 1);
      return flat.Reshape(dims).MoveAxis(0, axis);
    }
    const Array stack = flat.Reshape(Joined({length()}, dims)).MoveAxis(0, axis);
    return stacks ? stack : stack.MergeAxes(axis, axis + 2);
  }

  Arrays Results() const {
    return {values_, table_, Sizes(op_, {head_, spare_, erased_}), Sizes(op_, type_.Encode())};
  }

 private:
  static SequenceType ReadType(Expansion& op) {
    const std::optional<SequenceType> type = SequenceType::In(*op.input(kType));
    if (!type) {
      throw NotYetKnown(
          rt2::Text("{}: the rank of its sequence's elements is not known", op.node().Label()));
    }
    return Checked(op, *type);
  }

  static SequenceType Checked(const Expansion& op, SequenceType type) {
    if (type.rank != SequenceType::kVaries) return type;
    // Lowering may yet find that each run has one rank.
    throw NotYetKnown(rt2::Text(
        "{}: the elements of its sequence differ in rank, so its length and the positions in it "
        "must be known at compile time; give them one rank, or keep them in separate lists",
        op.node().Label()));
  }

  bool IsNew() const { return type_.rank == SequenceType::kNoElement; }
  Expr capacity() const { return table_.dim(0); }

  void RequireElements() const { RequirePlace(Less(0, length()), "its sequence is empty"); }

  void RequirePlace(Expr condition, std::string_view message, Dims values = {}) const {
    try {
      op_.Require(condition, message, std::move(values));
    } catch (const rt2::Error& error) {
      throw MissingElement(error.what());
    }
  }

  // From 0 up to `last`, which is also what an absent position means.
  Expr Place(Array position, Expr last) const {
    if (!position) return last;
    const Expr count = length();
    const Expr given = position.ReadInt();
    const Expr place = given + (Less(given, 0) * count);
    RequirePlace(And(LessEqual(0, place), LessEqual(place, last)),
                 "a sequence of {} has no position {}", {count, given});
    return place;
  }

  Expr Slot(Expr place) const { return FloorMod(head_ + place, Max(capacity(), 1)); }
  Array Slots(Expr first, Expr count) const {
    return (Iota(op_, Max(count, 0)) + (head_ + first)) % Max(capacity(), 1);
  }

  Dims ReadRow(Expr place) const {
    Dims row = table_.At(0, type_.in_order ? place : Slot(place)).ReadInts();
    for (Expr& number : row) number = Max(number, 0);
    return row;
  }

  void Scatter(Array slots, Array rows) {
    table_ = Apply("ScatterND", {table_, slots.Unsqueeze(1), rows});
  }

  void Write(Expr place, Array row) {
    Scatter(Sizes(op_, {Slot(place)}), row);
    type_.in_order = false;
  }

  void Shift(Expr first, Expr count, Expr by) {
    if (count != 0) Scatter(Slots(first + by, count), table_.Gather(0, Slots(first, count)));
  }

  // Returns its row.
  Array Store(Array x) {
    if (x.dtype() != values_.dtype()) {
      op_.Fail(Code::kInvalidGraph, "its sequence holds {}, and cannot take {}",
               Name(values_.dtype()), Name(x.dtype()));
    }
    const Array row = RowOf(x, IsNew() ? 0 : values_.count());
    values_ = IsNew() ? x.Flatten() : Concat({values_, x.Flatten()}, 0);
    type_ = Checked(op_, type_.Joined(SequenceType::OfElement(x.dims())));
    return row;
  }

  // A full ring followed by its copy has each row where a ring of twice the size needs it.
  void MakeRoom() {
    const Expr copied = Equal(spare_, 0) * capacity();
    const Expr blank = Equal(capacity(), 0);
    const Array first_row = table_.Like(0).BroadcastTo({blank, table_.dim(1)});
    table_ = Concat({table_, Copy(table_.Slice(0, 0, copied)), first_row}, 0);
    spare_ = spare_ + copied + blank;
  }

  // What is erased stays in `values` until there is enough of it to pay for moving the rest.
  void Release(Expr count) {
    type_.in_order = false;
    erased_ = erased_ + count;
    const Expr total = values_.count();
    const Expr due = Less(total - erased_ + length(), erased_);
    const Array slots = Slots(0, due * length());
    const Array rows = table_.Gather(0, slots);
    const Array kept = Gathered(rows, 0);
    const Array counts = rows.Slice(1, kCount, 1);
    const Array offsets = Apply("CumSum", {counts, 0}) - counts;
    Scatter(slots, Concat({offsets, rows.Slice(1, kCount, rows.dim(1) - 1)}, 1));
    values_ = Concat({values_.Slice(0, 0, Select(due, 0, total)), kept}, 0);
    erased_ = Select(due, 0, erased_);
  }

  Array Gathered(Array rows, int64_t first_axis) const {
    const Array none = values_.Like(0).BroadcastTo({0});
    if (rows.dim(0) == 0) return none;
    return Repeat(op_, rows.dim(0), "AppendElement", {none}, {values_, rows},
                  {{"axis", first_axis}})[0];
  }

  // The sizes on `summed` add up. As in ConcatD, an element with none there has no say in the rest.
  Dims CommonShape(Array rows, std::optional<int64_t> summed) const {
    Dims dims = ToDims(type_.sizes);
    if (std::ranges::count(dims, SequenceType::kVaries) == 0) return dims;
    const Array shapes = rows.Slice(1, kFirstSize, type_.rank);
    Array signed_shapes = Concat({shapes, -shapes}, 1);
    Array total = shapes.Like(0).Reshape({1, 1});
    if (summed) {
      const Array lengths = shapes.Slice(1, *summed, 1);
      total = lengths.Sum({0});
      const Array is_first_of_none = Equals(Iota(op_, rows.dim(0)).Unsqueeze(1) + total, 0);
      signed_shapes = Where((lengths > 0) | is_first_of_none, signed_shapes, -kSizeBounds.max);
    }
    // One read, so that these checks come before any that rely on the sizes.
    const Dims found = Concat({signed_shapes.Amax({0}), total}, 1).ReadInts();
    for (int64_t axis = 0; axis < type_.rank; ++axis) {
      if (dims[axis] != SequenceType::kVaries) continue;
      dims[axis] = Max(axis == summed ? found.back() : found[axis], 0);
      if (axis == summed) continue;
      const Expr least = -found[type_.rank + axis];
      op_.Require(Equal(least, found[axis]), "its elements have the sizes {} and {} on axis {}",
                  {least, found[axis], axis});
    }
    return dims;
  }

  Expansion& op_;
  SequenceType type_;
  Array values_;
  Array table_;
  Expr head_ = 0;
  Expr spare_ = 0;
  Expr erased_ = 0;
};

// The ops that read it refuse a rank that varies.
Arrays WithoutElements(Array like, const SequenceType& type) {
  Expansion& op = like.op();
  return {like.Like(0).BroadcastTo({0}), Sizes(op, {}).Reshape({0, kFirstSize}),
          Sizes(op, {0, 0, 0}), Sizes(op, type.Encode())};
}

Arrays Empty(Expansion& /*op*/, Array like) { return WithoutElements(like, {}); }

Arrays Construct(Expansion& op) {
  SequenceType type;
  Arrays values;
  Arrays rows;
  Expr offset = 0;
  for (const Array& x : InputsBetween(op, 0, op.input_count())) {
    type = type.Joined(SequenceType::OfElement(x.dims()));
    values.push_back(x.Flatten());
    rows.push_back(RowOf(x, offset));
    offset = offset + x.count();
  }
  if (type.rank == SequenceType::kVaries) return WithoutElements(values[0], type);
  return {Concat(values, 0), Concat(rows, 0), Sizes(op, {0, 0, 0}), Sizes(op, type.Encode())};
}

Array Argument(Expansion& op, size_t index) { return Input(op, kFirstArgument + index); }

Arrays Insert(Expansion& op) {
  Sequence sequence(op);
  sequence.Insert(Argument(op, 0), Argument(op, 1));
  return sequence.Results();
}

Arrays Erase(Expansion& op) {
  Sequence sequence(op);
  sequence.Erase(Argument(op, 0));
  return sequence.Results();
}

Arrays Replace(Expansion& op) {
  Sequence sequence(op);
  sequence.Replace(Argument(op, 0), Argument(op, 1));
  return sequence.Results();
}

Array At(Expansion& op) { return Sequence(op).At(Argument(op, 0)); }

Array Length(Expansion& op) { return Scalar(op, DataType::kInt64, Sequence(op).length()); }

Array Join(Expansion& op) { return Sequence(op).Join(Int(op, "axis"), Flag(op, "new_axis")); }

Array Required(Expansion& op, Array x, Array condition) {
  const Expr holds = NotEqual(condition.ReadInt(), 0);
  const auto& message = op.attr<std::string>("message");
  if (holds == 0) op.Fail(Code::kShapeMismatch, "{}", message);
  if (holds != 1) op.AddCheck({holds, {rt2::Text("{}: {}", op.node().Label(), message)}, {}});
  return x;
}

std::vector<PortDef> PackedAnd(std::initializer_list<PortDef> more = {}) {
  std::vector<PortDef> ports = {"values", "table", "slack", "type"};
  ports.insert(ports.end(), more);
  return ports;
}

std::vector<OpDef> SequenceOps() {
  const std::vector<PortDef> packed = {"new_values", "new_table", "new_slack", "new_type"};
  return {
      {.name = "SequenceEmpty",
       .doc = "A sequence, packed into four tensors, for elements of the data type of `like`.",
       .inputs = {"like"},
       .outputs = PackedAnd(),
       .expand = Formula(Empty)},
      {.name = "SequenceConstruct",
       .doc = "The inputs as a packed sequence.",
       .inputs = {"x*"},
       .outputs = PackedAnd(),
       .expand = Formula(Construct)},
      {.name = "SequenceInsert",
       .doc = "A packed sequence with x at `position`, or at its end.",
       .inputs = PackedAnd({"x", "position?"}),
       .outputs = packed,
       .expand = Formula(Insert)},
      {.name = "SequenceErase",
       .doc = "A packed sequence without the element at `position`, or without its last.",
       .inputs = PackedAnd({"position?"}),
       .outputs = packed,
       .expand = Formula(Erase)},
      {.name = "SequenceReplace",
       .doc = "SequenceErase and then SequenceInsert, both at `position`.",
       .inputs = PackedAnd({"x", "position"}),
       .outputs = packed,
       .expand = Formula(Replace)},
      {.name = "SequenceAt",
       .doc = "One element of a packed sequence.",
       .inputs = PackedAnd({"position"}),
       .expand = Formula(At)},
      {.name = "SequenceLength",
       .doc = "The number of elements of a packed sequence.",
       .inputs = PackedAnd(),
       .expand = Formula(Length)},
      {.name = "ConcatFromSequence",
       .doc = "The elements of a packed sequence, joined along `axis`, which may be a new one.",
       .inputs = PackedAnd(),
       .attrs = {{"axis", AttrType::kInt}, {"new_axis", false}},
       .expand = Formula(Join)},
      {.name = "AppendElement",
       .doc = "One trip of gathering the elements of a packed sequence.",
       .inputs = {"trip", "joined", "values", "rows"},
       .attrs = {{"axis", AttrType::kInt}},
       .internal = true,
       .expand = Formula(AppendElement)},
      {.name = "Require",
       .doc = "x. The run fails with `message` unless the condition holds.",
       .inputs = {"x", "condition"},
       .attrs = {{"message", "its condition is false"}},
       .expand = Formula(Required)},
  };
}

const BuiltinOps kOps(SequenceOps);

}  // namespace
}  // namespace ge::composite
