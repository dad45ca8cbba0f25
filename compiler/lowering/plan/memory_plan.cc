#include "compiler/lowering/plan/memory_plan.h"

#include <tsl/robin_map.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "compiler/lowering/plan/slots.h"

namespace ge {
namespace {

using rt2::fb::BufferKind;
using rt2::fb::IntegerOp;

constexpr int64_t kAlignment = 64;

// Slots side by side, in each of which the tensors have their middles at one address. Threads share
// out a tensor's rows in order, so the first threads keep to the memory before that address, and
// the others to what lies after it. With the starts at one address, a tensor of another size would
// have each core fetch lines that another wrote last, only to overwrite them.
class CentredSlots {
 public:
  CentredSlots(IntegerProgram& integers, Instructions& code, size_t count)
      : integers_(integers), code_(code), slots_(count) {}

  // The bytes before the middle. Rounded rows fill a little over half of their memory.
  Register HalfOf(Register size, bool rounded) {
    const int64_t divisor = rounded ? 4 * kAlignment - 8 : 2 * kAlignment;
    return Apply(IntegerOp::Mul, Apply(IntegerOp::FloorDiv, size, integers_.Constant(divisor)),
                 integers_.Constant(kAlignment));
  }

  // A tensor that begins `lead` bytes before the middle.
  void Add(size_t slot, Register size, Register lead) {
    slots_[slot].before.insert(lead);
    slots_[slot].after.insert(Apply(IntegerOp::Sub, size, lead));
  }

  // Returns the size of all.
  Register Close() {
    Register end = integers_.Constant(0);
    for (Slot& slot : slots_) {
      slot.middle = Apply(IntegerOp::Add, end, Largest(slot.before));
      end = Apply(IntegerOp::Add, slot.middle, Largest(slot.after));
    }
    return end;
  }

  Register BaseOf(size_t slot, Register lead) {
    return Apply(IntegerOp::Sub, slots_[slot].middle, lead);
  }

 private:
  struct Slot {
    std::set<Register> before;
    std::set<Register> after;
    Register middle = 0;
  };

  // Many tensors have the same size, and each run with new sizes repeats all instructions.
  Register Apply(IntegerOp op, Register a, Register b) {
    const auto [entry, is_new] = results_.try_emplace({op, a, b});
    if (is_new) entry->second = integers_.Apply(op, a, b, code_);
    return entry->second;
  }

  Register Largest(const std::set<Register>& sizes) {
    Register largest = *sizes.begin();
    for (const Register size : sizes) {
      if (size != largest) largest = Apply(IntegerOp::Max, largest, size);
    }
    return largest;
  }

  IntegerProgram& integers_;
  Instructions& code_;
  std::vector<Slot> slots_;
  std::map<std::tuple<IntegerOp, Register, Register>, Register> results_;
};

}  // namespace

BufferId MemoryPlan::Add(Buffer buffer) {
  buffers_.push_back(std::move(buffer));
  return buffers_.size() - 1;
}

uint32_t MemoryPlan::NewPlanBuffer(BufferKind kind, uint32_t index) {
  plan_buffers_.emplace_back(kind, index);
  return plan_buffers_.size() - 1;
}

BufferId MemoryPlan::External(BufferKind kind, uint32_t index) {
  const auto [entry, is_new] = externals_.try_emplace({kind, index});
  if (is_new)
    entry->second = Add({.kind = Kind::kExternal, .location = {NewPlanBuffer(kind, index)}});
  return entry->second;
}

BufferId MemoryPlan::Weight(WeightSpec spec) {
  const auto [entry, is_new] =
      weights_by_key_.try_emplace(weight_keys_.emplace_back(spec.Key()), buffers_.size());
  if (is_new) {
    unplaced_weights_.emplace(Add({.kind = Kind::kWeight}), std::move(spec));
  } else {
    weight_keys_.pop_back();
  }
  return entry->second;
}

BufferId MemoryPlan::Temporary(Expr bytes) {
  return Add({.kind = Kind::kTemporary, .bytes = bytes});
}
BufferId MemoryPlan::Variable() { return Add({.kind = Kind::kVariable}); }

void MemoryPlan::Touch(BufferId id, Moment now, Instructions& code) {
  Buffer& buffer = buffers_[id];
  if (!buffer.first) {
    buffer.first = now;
    FirstTouch(id, code);
  }
  buffer.last = now;
  const auto outermost = std::ranges::find_if(
      loops_, [&](const OpenLoop& loop) { return loop.first_segment > buffer.first->segment; });
  if (outermost != loops_.end()) outermost->from_outside.push_back(id);
}

void MemoryPlan::FirstTouch(BufferId id, Instructions& code) {
  Buffer& buffer = buffers_[id];
  if (buffer.kind == Kind::kWeight) {
    // Weights thus lie in the order in which a run reads them.
    const uint32_t row = weights_.Append(std::move(unplaced_weights_.extract(id).mapped()));
    buffer.location = {NewPlanBuffer(BufferKind::Weights, row)};
  } else if (buffer.kind != Kind::kExternal) {
    buffer.size = integers_.Compute(CeilDiv(buffer.bytes, kAlignment) * kAlignment, code);
    touched_.push_back(id);
  }
}

void MemoryPlan::AllowInPlace(BufferId output, std::vector<BufferId> inputs) {
  if (!buffers_[output].first) buffers_[output].may_overwrite = std::move(inputs);
}

void MemoryPlan::LeaveLoop(size_t last_segment) {
  for (const BufferId id : loops_.back().from_outside) buffers_[id].last.segment = last_segment;
  loops_.pop_back();
}

void MemoryPlan::AskStorage(BufferId id, rt2::fb::Precision storage) {
  std::optional<rt2::fb::Precision>& asked = buffers_[id].storage;
  asked = asked.value_or(storage) == storage ? storage : rt2::fb::Precision::Origin;
}

void MemoryPlan::AskRoundedRows(BufferId id, int64_t columns) {
  std::optional<int64_t>& asked = buffers_[id].rounded_columns;
  asked = asked.value_or(columns) == columns ? columns : 0;
}

void MemoryPlan::Assign(std::span<Instructions* const> programs, const Reserver& reserve) {
  std::vector<std::vector<BufferId>> local(programs.size());
  std::vector<BufferId> lasting;
  for (const BufferId id : touched_) {
    Buffer& buffer = buffers_[id];
    if (buffer.kind == Kind::kTemporary && buffer.storage)
      buffer.location.storage = *buffer.storage;
    buffer.location.rounded = buffer.kind == Kind::kTemporary && buffer.rounded_columns > 0;
    const bool is_local =
        buffer.kind == Kind::kTemporary && buffer.first->segment == buffer.last.segment;
    (is_local ? local[buffer.last.segment] : lasting).push_back(id);
  }
  std::optional<uint32_t> arena;
  for (size_t segment = 0; segment < programs.size(); ++segment) {
    if (local[segment].empty()) continue;
    if (!arena) arena = NewPlanBuffer(BufferKind::Work);
    reserve(segment, *arena, LayOutArena(local[segment], *arena, *programs[segment]));
  }
  AssignWorkBuffers(lasting, reserve);
}

Register MemoryPlan::LayOutArena(std::span<const BufferId> ids, uint32_t arena,
                                 Instructions& code) {
  std::vector<LiveRange> ranges;
  tsl::robin_map<BufferId, size_t> range_of(2 * ids.size());
  for (const BufferId id : ids) {
    const Buffer& buffer = buffers_[id];
    LiveRange range = {buffer.first->step, buffer.last.step, Estimate(buffer.bytes)};
    for (const BufferId input : buffer.may_overwrite) {
      const bool same_width = buffers_[input].location.storage == buffer.location.storage;
      if (same_width && range_of.contains(input)) range.may_overwrite.push_back(range_of[input]);
    }
    range_of[id] = ranges.size();
    ranges.push_back(std::move(range));
  }
  const std::vector<size_t> slots = AssignSlots(ranges);

  CentredSlots layout(integers_, code, std::ranges::max(slots) + 1);
  std::vector<Register> leads;
  for (size_t i = 0; i < ids.size(); ++i) {
    const Buffer& buffer = buffers_[ids[i]];
    const auto overwritten = std::ranges::find_if(
        ranges[i].may_overwrite, [&](size_t earlier) { return slots[earlier] == slots[i]; });
    leads.push_back(overwritten != ranges[i].may_overwrite.end()
                        ? leads[*overwritten]
                        : layout.HalfOf(buffer.size, buffer.location.rounded));
    layout.Add(slots[i], buffer.size, leads[i]);
  }
  const Register bytes = layout.Close();
  for (size_t i = 0; i < ids.size(); ++i) {
    Location& location = buffers_[ids[i]].location;
    location.buffer = arena;
    location.base = layout.BaseOf(slots[i], leads[i]);
  }
  return bytes;
}

// A segment sizes its buffers before any of its steps, so here time counts in segments.
void MemoryPlan::AssignWorkBuffers(std::span<const BufferId> ids, const Reserver& reserve) {
  std::vector<LiveRange> ranges;
  for (const BufferId id : ids) {
    const Buffer& buffer = buffers_[id];
    ranges.push_back({buffer.first->segment, buffer.last.segment, Estimate(buffer.bytes)});
  }
  const std::vector<size_t> slots = AssignSlots(ranges);
  const size_t first_buffer = plan_buffers_.size();
  for (size_t i = 0; i < ids.size(); ++i) {
    if (first_buffer + slots[i] == plan_buffers_.size()) NewPlanBuffer(BufferKind::Work);
    Buffer& buffer = buffers_[ids[i]];
    buffer.location.buffer = first_buffer + slots[i];
    if (buffer.kind == Kind::kTemporary) {
      reserve(buffer.first->segment, buffer.location.buffer, buffer.size);
    }
  }
}

}  // namespace ge
