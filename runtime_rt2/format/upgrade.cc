// Format 1 (frozen/format1.fbs) differs from the present format in this:
//
// - It has no weight table. One buffer is the whole section, and a view's base finds its weight.
// - It has no encodings. A packed operand has the type and dims of what is stored, and only its
//   place in a step says that it is packed; for a MatMul, the field `packed` does.
// - A quantised product has its overflow hints as an eleventh input. They lie after its panels.
//
// The present schema only adds to that one. So the new plan begins as a copy of the old one, and
// new tables refer to all the old ones that need no change.
#include "runtime_rt2/format/upgrade.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime_rt2/encodings/panels.h"
#include "runtime_rt2/format/limits.h"
#include "runtime_rt2/format/require.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/format/verifier.h"

namespace rt2 {
namespace {

using flatbuffers::Offset;
using Register = uint32_t;
using Views = flatbuffers::Vector<Offset<fb::View>>;

constexpr std::string_view kOperandsRule = "the operands that the step takes";

// The inputs of format 1's products.
enum Input : uint32_t { kX = 0, kW = 1, kExpansion = 3, kHints = 10 };

DataType TypeOf(const fb::View& view) { return static_cast<DataType>(view.dtype()); }
bool IsPresent(const fb::View& view) { return TypeOf(view) != DataType::kUndefined; }

const fb::View& At(const Views* views, uint32_t index) {
  Require(index < OrEmpty(views).size() && IsPresent(*views->Get(index)), kOperandsRule);
  return *views->Get(index);
}

// Axis 1 is the last.
Register DimFromEnd(const fb::View& view, uint32_t axis) {
  Require(axis <= OrEmpty(view.dims()).size(), kOperandsRule);
  return view.dims()->Get(view.dims()->size() - axis);
}

// The old registers, and those that the upgrade adds.
class Registers {
 public:
  explicit Registers(const fb::Plan& plan)
      : values_(plan.registers()->data(), plan.registers()->data() + plan.registers()->size()),
        written_(values_.size()) {
    for (const fb::Input* input : OrEmpty(plan.inputs())) {
      for (const fb::InputDim* dim : OrEmpty(input->dims())) {
        if (dim->min() != dim->max()) written_[Checked(dim->result())] = true;
      }
    }
    for (const fb::Block* block : *plan.blocks()) {
      for (const fb::Segment* segment : OrEmpty(block->segments())) NoteWrites(*segment);
    }
  }

  const std::vector<int64_t>& values() const { return values_; }
  bool IsConstant(Register index) const { return !written_[Checked(index)]; }

  // A constant that is a size or an offset.
  int64_t Size(Register index) const {
    Require(IsConstant(index) && values_[index] >= 0 && values_[index] <= kMaxElements,
            "weights of a fixed place and size");
    return values_[index];
  }

  Register Constant(int64_t value) {
    const auto [entry, is_new] = constants_.try_emplace(value);
    if (is_new) entry->second = Add(value, false);
    return entry->second;
  }

  // Mul or FloorDiv, of sizes. What is not constant is computed by `program`.
  Register Apply(fb::IntegerOp op, Register a, Register b, std::vector<fb::Instruction>& program) {
    if (IsConstant(b) && Size(b) == 1) return a;
    if (!IsConstant(a) || !IsConstant(b))
      return program.emplace_back(op, Add(0, true), a, b, 0).result();
    if (op == fb::IntegerOp::FloorDiv) return Constant(Size(b) != 0 ? Size(a) / Size(b) : 0);
    int64_t product = 0;
    Require(!__builtin_mul_overflow(Size(a), Size(b), &product), "sizes within the limits");
    return Constant(product);
  }

 private:
  Register Checked(Register index) const {
    Require(index < values_.size(), "registers in range");
    return index;
  }

  Register Add(int64_t value, bool written) {
    values_.push_back(value);
    written_.push_back(written);
    return values_.size() - 1;
  }

  void NoteWrites(const fb::Segment& segment) {
    for (const fb::Read* read : OrEmpty(segment.reads())) written_[Checked(read->result())] = true;
    for (const fb::Instruction* instruction : OrEmpty(segment.program())) {
      if (instruction->op() != fb::IntegerOp::Check)
        written_[Checked(instruction->result())] = true;
    }
  }

  std::vector<int64_t> values_;
  std::vector<bool> written_;
  std::map<int64_t, Register> constants_;
};

// The weight table, as far as views tell of it. Each row gets a buffer of its own.
class WeightTable {
 public:
  explicit WeightTable(const fb::Plan& plan) {
    for (const fb::Buffer* buffer : OrEmpty(plan.buffers())) {
      was_weights_.push_back(buffer->kind() == fb::BufferKind::Weights);
      // No view is left of the whole section, but the other buffers must keep their numbers.
      buffers_.push_back(was_weights_.back() ? fb::Buffer(fb::BufferKind::Work, 0) : *buffer);
    }
  }

  const std::vector<fb::Buffer>& buffers() const { return buffers_; }

  bool Holds(const fb::View& view) const {
    if (!IsPresent(view)) return false;
    Require(view.buffer() < was_weights_.size(), "buffers in range");
    return was_weights_[view.buffer()];
  }

  // Its shape is lost, so it is a vector that reaches to the next weight.
  uint32_t Plain(int64_t offset, DataType dtype) {
    Require(SizeOf(dtype) != 0, "a known element type");
    Row& row = RowAt({offset, Encoding::kPlain, {}}, dtype);
    if (SizeOf(dtype) < SizeOf(row.dtype)) row.dtype = dtype;
    return row.buffer;
  }

  // `padded` are the dims of all that is stored. `dims` are no larger, and exact where that is
  // known.
  uint32_t Packed(int64_t offset, Encoding encoding, DataType dtype,
                  const std::vector<int64_t>& padded, const std::vector<int64_t>& dims) {
    Row& row = RowAt({offset, encoding, padded}, dtype);
    if (row.dims.empty()) row.dims = padded;
    for (size_t i = 0; i < dims.size(); ++i) row.dims[i] = std::min(row.dims[i], dims[i]);
    return row.buffer;
  }

  std::vector<Offset<fb::Weight>> Write(flatbuffers::FlatBufferBuilder& builder,
                                        int64_t section_bytes) {
    // An empty weight shares its offset with the next, so several may begin at one place. At most
    // one of them has any bytes, and it comes last.
    std::vector<Row*> rows;
    for (auto& [key, row] : rows_) rows.push_back(&row);
    std::ranges::stable_sort(rows, {}, [](const Row* row) {
      const bool empty = std::ranges::count(row->dims, 0) > 0;
      return std::tuple(row->offset, !empty, row->encoding);
    });
    std::vector<Offset<fb::Weight>> table;
    for (Row* row : rows) {
      const size_t index = table.size();
      if (row->encoding == Encoding::kPlain) {
        const int64_t end = index + 1 < rows.size() ? rows[index + 1]->offset : section_bytes;
        row->dims = {(end - row->offset) / static_cast<int64_t>(SizeOf(row->dtype))};
      }
      buffers_[row->buffer] = fb::Buffer(fb::BufferKind::Weights, index);
      table.push_back(fb::CreateWeightDirect(builder, row->offset, static_cast<uint8_t>(row->dtype),
                                             &row->dims, static_cast<uint8_t>(row->encoding)));
    }
    return table;
  }

 private:
  using Key = std::tuple<int64_t, Encoding, std::vector<int64_t>>;
  struct Row {
    int64_t offset;
    Encoding encoding;
    DataType dtype;
    uint32_t buffer;
    std::vector<int64_t> dims;
  };

  Row& RowAt(Key key, DataType dtype) {
    const Row row = {get<0>(key), get<1>(key), dtype, static_cast<uint32_t>(buffers_.size())};
    const auto [entry, is_new] = rows_.try_emplace(std::move(key), row);
    if (is_new) buffers_.emplace_back();
    return entry->second;
  }

  std::vector<bool> was_weights_;
  std::vector<fb::Buffer> buffers_;
  std::map<Key, Row> rows_;
};

class Upgrade {
 public:
  explicit Upgrade(std::span<const std::byte> bytes)
      : old_(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()),
        plan_(VerifyFlatBuffer(bytes)),
        builder_(2 * bytes.size()),
        registers_(plan_),
        weights_(plan_) {
    builder_.PreAlign(old_.size(), alignof(int64_t));
    builder_.PushBytes(old_.data(), old_.size());
    old_start_ = builder_.GetSize();
  }

  flatbuffers::DetachedBuffer Finish(uint64_t weight_bytes) {
    std::vector<Offset<fb::Block>> blocks;
    for (const fb::Block* block : *plan_.blocks()) {
      std::vector<Offset<fb::Segment>> segments;
      for (const fb::Segment* segment : OrEmpty(block->segments()))
        segments.push_back(Convert(*segment));
      blocks.push_back(fb::CreateBlockDirect(builder_, &segments));
      RequireRoom();
    }
    RequireRoom(registers_.values().size() * sizeof(int64_t) +
                weights_.buffers().size() * kWeightAlignment);
    const auto table =
        builder_.CreateVector(weights_.Write(builder_, static_cast<int64_t>(weight_bytes)));
    const auto registers = builder_.CreateVector(registers_.values());
    const auto buffers = builder_.CreateVectorOfStructs(weights_.buffers());
    const auto all_blocks = builder_.CreateVector(blocks);
    fb::PlanBuilder plan(builder_);
    plan.add_registers(registers);
    plan.add_buffers(buffers);
    plan.add_inputs(Kept(plan_.inputs()));
    plan.add_outputs(Kept(plan_.outputs()));
    plan.add_gears(Kept(plan_.gears()));
    plan.add_blocks(all_blocks);
    plan.add_checks(Kept(plan_.checks()));
    plan.add_properties(Kept(plan_.properties()));
    plan.add_weights(table);
    builder_.Finish(plan.Finish());
    return builder_.Release();
  }

 private:
  // The operands of one step that are packed, by their index.
  struct Packed {
    std::map<uint32_t, Offset<fb::View>> inputs, outputs;
    bool has_hints = false;
  };

  // The copy of something that the FlatBuffer's verifier has seen.
  template <class T>
  Offset<T> Kept(const T* old) const {
    if (old == nullptr) return {};
    return old_start_ - (reinterpret_cast<const uint8_t*>(old) - old_.data());
  }

  // Tables that the old plan shares are converted each time, so a small plan could grow without
  // end.
  void RequireRoom(size_t bytes = 0) const {
    Require(
        builder_.GetSize() + bytes <= std::min<uint64_t>(kMaxPlanBytes, 64 * old_.size() + 4096),
        "a plan that shares no segments");
  }

  Offset<fb::Segment> Convert(const fb::Segment& segment) {
    std::vector<Offset<fb::Read>> reads;
    for (const fb::Read* read : OrEmpty(segment.reads()))
      reads.push_back(fb::CreateRead(builder_, Convert(*read->element()), read->result()));
    added_program_.clear();
    std::vector<Offset<fb::Step>> steps;
    for (const fb::Step* step : OrEmpty(segment.steps())) steps.push_back(Convert(*step));

    auto program = Kept(segment.program());
    if (!added_program_.empty()) {
      std::vector<fb::Instruction> whole;
      for (const fb::Instruction* old : OrEmpty(segment.program())) whole.push_back(*old);
      whole.insert(whole.end(), added_program_.begin(), added_program_.end());
      RequireRoom(whole.size() * sizeof(fb::Instruction));
      program = builder_.CreateVectorOfStructs(whole);
    }
    const fb::Control control = segment.control_type();
    Require(control <= fb::Control::Loop, "a known kind of control");
    RequireRoom();
    const auto all_reads = builder_.CreateVector(reads);
    const auto all_steps = builder_.CreateVector(steps);
    return fb::CreateSegment(builder_, all_reads, Kept(segment.swaps()), program,
                             Kept(segment.reserves()), Kept(segment.results()), all_steps, control,
                             control != fb::Control::NONE ? Kept(segment.control()) : 0);
  }

  Offset<fb::Step> Convert(const fb::Step& step) {
    Require(step.op_type() != fb::Op::NONE && step.op_type() <= fb::Op::RandomBits,
            "a step of format 1");
    const Packed packed = step.op_as_Dense() != nullptr ? FindPacked(step) : Packed();
    const auto& old_inputs = OrEmpty(step.inputs());
    const auto is_weight = [&](const fb::View* view) { return weights_.Holds(*view); };
    const auto& old_outputs = OrEmpty(step.outputs());
    Require(std::none_of(old_outputs.begin(), old_outputs.end(), is_weight),
            "no writes to inputs or weights");
    if (packed.inputs.empty() && packed.outputs.empty() && !packed.has_hints &&
        std::none_of(old_inputs.begin(), old_inputs.end(), is_weight))
      return Kept(&step);

    Require(!packed.has_hints || old_inputs.size() == kHints + 1, kOperandsRule);
    const auto inputs =
        Convert(old_inputs, packed.has_hints ? uint32_t{kHints} : old_inputs.size(), packed.inputs);
    const auto outputs = packed.outputs.empty()
                             ? Kept(step.outputs())
                             : Convert(old_outputs, old_outputs.size(), packed.outputs);
    return fb::CreateStep(builder_, step.op_type(), Kept(step.op()), inputs, outputs,
                          Kept(step.arguments()), Kept(step.nodes()), step.precision());
  }

  Offset<Views> Convert(const Views& old, uint32_t count,
                        const std::map<uint32_t, Offset<fb::View>>& packed) {
    std::vector<Offset<fb::View>> views(count);
    for (uint32_t i = 0; i < count; ++i)
      views[i] = packed.contains(i) ? packed.at(i) : Convert(*old[i]);
    return builder_.CreateVector(views);
  }

  Offset<fb::View> Convert(const fb::View& view) {
    RequireRoom();
    if (!weights_.Holds(view)) return Kept(&view);
    return fb::CreateView(builder_, weights_.Plain(registers_.Size(view.base()), TypeOf(view)),
                          view.dtype(), registers_.Constant(0), view.offset(), Kept(view.dims()),
                          Kept(view.strides()), view.storage());
  }

  // The present schema has no accessor for it, so nothing has verified it.
  bool IsPacked(const fb::MatMul& op) const {
    constexpr flatbuffers::voffset_t kFirstField = 4;
    const uint8_t* flag = reinterpret_cast<const flatbuffers::Table&>(op).GetAddressOf(kFirstField);
    Require(flag == nullptr || flag < old_.data() + old_.size(), "a well-formed FlatBuffer");
    return flag != nullptr && *flag != 0;
  }

  Packed FindPacked(const fb::Step& step) {
    const fb::Dense& dense = *step.op_as_Dense();
    const auto input = [&](uint32_t index) -> const fb::View& { return At(step.inputs(), index); };
    const auto columns = [&] { return DimFromEnd(At(step.outputs(), 0), 1); };
    const auto float_encoding = [&] {
      return TypeOf(input(kW)) == DataType::kBfloat16 ? Encoding::kBfloat16Panels
                                                      : Encoding::kPanels;
    };
    const auto matrix = [&](Encoding encoding) {
      return Encoded(input(kW), encoding, {DimFromEnd(input(kX), 1), columns()});
    };
    Packed packed;
    if (const fb::MatMul* product = dense.op_as_MatMul()) {
      if (IsPacked(*product)) packed.inputs[kW] = matrix(float_encoding());
    } else if (dense.op_as_QuantizedMatMul() != nullptr) {
      packed.has_hints = true;
      packed.inputs[kW] = matrix(Encoding::kInt8Panels);
    } else if (const fb::Conv* conv = dense.op_as_Conv()) {
      packed.inputs[kW] = Filter(step, *conv->window(), float_encoding());
    } else if (const fb::QuantizedConv* quantized = dense.op_as_QuantizedConv()) {
      packed.has_hints = true;
      if (!quantized->depthwise())
        packed.inputs[kW] = Filter(step, *quantized->window(), Encoding::kInt8Panels);
    } else if (dense.op_as_DepthwiseConv() != nullptr) {
      for (const uint32_t index : {kW, kExpansion}) {
        if (index >= OrEmpty(step.inputs()).size() || !IsPresent(*step.inputs()->Get(index)))
          continue;
        packed.inputs[index] =
            Encoded(input(index), Encoding::kPanels, {DimFromEnd(input(index), 2), columns()});
      }
    } else if (dense.op_as_PackPanels() != nullptr) {
      const fb::View& x = input(kX);
      packed.outputs[0] = Encoded(At(step.outputs(), 0), Encoding::kPanels,
                                  {DimFromEnd(x, 3), DimFromEnd(x, 2), DimFromEnd(x, 1)});
    }
    return packed;
  }

  Offset<fb::View> Filter(const fb::Step& step,
                          const flatbuffers::Vector<const fb::WindowAxis*>& window,
                          Encoding encoding) {
    const fb::View& filter = At(step.inputs(), kW);
    const Register groups = DimFromEnd(filter, encoding == Encoding::kPanels ? 4 : 5);
    const auto per_group = [&](const fb::View& image) {
      return registers_.Apply(fb::IntegerOp::FloorDiv, DimFromEnd(image, 1), groups,
                              added_program_);
    };
    Require(window.size() == 3, "a window with three axes");
    Register depth = per_group(At(step.inputs(), kX));
    for (const fb::WindowAxis* axis : window) {
      depth = registers_.Apply(fb::IntegerOp::Mul, depth, registers_.Constant(axis->kernel()),
                               added_program_);
    }
    return Encoded(filter, encoding, {groups, depth, per_group(At(step.outputs(), 0))});
  }

  // `stored` is [groups?, panels, lines, 16, interleave?], and `dims` is [groups?, depth, columns].
  Offset<fb::View> Encoded(const fb::View& stored, Encoding encoding,
                           const std::vector<Register>& dims) {
    const DataType dtype =
        encoding == Encoding::kBfloat16Panels ? DataType::kFloat : TypeOf(stored);
    const Register zero = registers_.Constant(0);
    const bool is_weight = weights_.Holds(stored);
    const uint32_t buffer =
        is_weight ? PackedWeight(stored, encoding, dtype, dims) : stored.buffer();
    const auto all_dims = builder_.CreateVector(dims);
    const auto strides = builder_.CreateVector(std::vector(dims.size(), zero));
    return fb::CreateView(builder_, buffer, static_cast<uint8_t>(dtype),
                          is_weight ? zero : stored.base(), is_weight ? zero : stored.offset(),
                          all_dims, strides, stored.storage(), static_cast<uint8_t>(encoding));
  }

  uint32_t PackedWeight(const fb::View& stored, Encoding encoding, DataType dtype,
                        const std::vector<Register>& dims) {
    const int64_t interleave = CodecOf(encoding).layout.interleave;
    const uint32_t lines = interleave > 1 ? 3 : 2;
    const auto size = [&](uint32_t axis) { return registers_.Size(DimFromEnd(stored, axis)); };
    std::vector<int64_t> padded = {size(lines) * interleave, size(lines + 1) * kPanelWidth};
    if (dims.size() > padded.size()) padded.insert(padded.begin(), size(lines + 2));
    std::vector<int64_t> known = padded;
    for (size_t i = 0; i < dims.size(); ++i) {
      if (registers_.IsConstant(dims[i])) known[i] = registers_.Size(dims[i]);
    }
    // A depthwise step, which states no groups, may share its panels with a Conv of one group.
    if (padded.size() == 3 && padded[0] == 1) {
      padded.erase(padded.begin());
      known.erase(known.begin());
    }
    // The int8 panels follow their column sums, in what was one weight.
    const int64_t skipped =
        registers_.Size(stored.offset()) * static_cast<int64_t>(SizeOf(TypeOf(stored)));
    return weights_.Packed(registers_.Size(stored.base()) + skipped, encoding, dtype, padded,
                           known);
  }

  std::span<const uint8_t> old_;
  const fb::Plan& plan_;
  flatbuffers::FlatBufferBuilder builder_;
  flatbuffers::uoffset_t old_start_ = 0;  // As the builder counts: from the end.
  Registers registers_;
  WeightTable weights_;
  std::vector<fb::Instruction> added_program_;  // Of the segment at hand.
};

}  // namespace

flatbuffers::DetachedBuffer UpgradeFormat1(std::span<const std::byte> plan, uint64_t weight_bytes) {
  return Upgrade(plan).Finish(weight_bytes);
}

}  // namespace rt2
