#include "runtime_rt2/executor/step_list.h"

#include <algorithm>
#include <string>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/device/blame.h"
#include "runtime_rt2/executor/byte_range.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/format/weight_table.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

std::string ShapesText(std::span<const Operand> operands) {
  return Join(operands, " ", [](const Operand& operand) {
    return operand.present() ? Text("[{}]", Join(operand.dims, ",")) : "-";
  });
}

void CheckContract(const Contract& contract, const StepShapes& shapes, bool first_time) {
  try {
    if (first_time) contract.CheckTypes(shapes);
    contract.CheckSizes(shapes);
  } catch (const Error& error) {
    if (error.code() == Code::kCorruptModel) RejectPlan(error.what());
    throw;
  }
}

void SortUnique(std::vector<uint32_t>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace

StepList::StepList(const fb::Segment& segment, const VerifiedPlan& plan, const RunMemory& memory,
                   Stream& stream)
    : stream_(stream) {
  for (const fb::Step* source : OrEmpty(segment.steps())) {
    Step& step = steps_.emplace_back(Step{source, Contract(source->op_type(), source->op())});
    step.first_value = value_registers_.size();
    step.first_input = operands_.size();
    for (const fb::View* view : OrEmpty(source->inputs())) AddOperand(*view, memory);
    step.first_output = operands_.size();
    for (const fb::View* view : OrEmpty(source->outputs())) AddOperand(*view, memory);
    step.end_operand = operands_.size();
    WidenLimitOfIndexed(step);
    step.first_argument = value_registers_.size();
    for (const uint32_t index : OrEmpty(source->arguments())) value_registers_.push_back(index);
    step.end_value = value_registers_.size();
  }
  origins_.resize(operands_.size());
  addresses_.resize(operands_.size());
  values_.resize(value_registers_.size());
  for (const Step& step : steps_) {
    const int64_t* next = values_.data() + step.first_value;
    for (size_t i = step.first_input; i < step.end_operand; ++i) {
      const size_t rank = positions_[i].rank;
      operands_[i].dims = {next, rank};
      operands_[i].strides = {next + rank, rank};
      next += 2 * rank;
    }
  }
  ListBuffers();
  WatchVariables(plan);
}

void StepList::AddOperand(const fb::View& view, const RunMemory& memory) {
  operands_.push_back({static_cast<DataType>(view.dtype())});
  if (!operands_.back().present()) return positions_.push_back({RunMemory::kNowhere});
  operands_.back().encoding = EncodingOf(view);
  operands_.back().rounded = view.rounded() && stream_.KeepsRoundedRows();
  const auto& dims = OrEmpty(view.dims());
  positions_.push_back({memory.SlotOf(view.buffer()), stream_.StoredType(view), dims.size(),
                        view.base(), view.offset()});
  for (const uint32_t index : dims) value_registers_.push_back(index);
  for (const uint32_t index : OrEmpty(view.strides())) value_registers_.push_back(index);
}

void StepList::WidenLimitOfIndexed(const Step& step) {
  for (const contract::Port& port : step.contract.ports()) {
    if (!port.indexed) continue;
    const bool is_input = port.kind == contract::Port::Kind::kInput;
    const size_t i = (is_input ? step.first_input : step.first_output) + port.index;
    // The contract is yet to be checked.
    if (i < step.end_operand && operands_[i].encoding == Encoding::kPlain) {
      positions_[i].most_elements = kMaxIndexedElements;
    }
  }
}

void StepList::ListBuffers() {
  std::vector<RunMemory::Slot> slots;
  for (const Position& position : positions_) slots.push_back(position.slot);
  SortUnique(slots);
  for (const RunMemory::Slot slot : slots) ends_.push_back({slot, 0});
  for (Position& position : positions_) {
    position.end = std::ranges::lower_bound(slots, position.slot) - slots.begin();
  }
}

void StepList::WatchVariables(const VerifiedPlan& plan) {
  std::vector<uint32_t> used;
  const auto note = [&](uint32_t index) {
    if (std::ranges::binary_search(plan.variables, index)) used.push_back(index);
  };
  for (const uint32_t index : value_registers_) note(index);
  for (const Position& position : positions_) {
    note(position.base);
    note(position.offset);
  }
  SortUnique(used);
  for (const uint32_t index : used) watches_.push_back({index, 0});
}

void StepList::Run(std::span<const int64_t> registers, RunMemory& memory, ThreadPool& pool,
                   Profile* profile) {
  try {
    if (NoteChanges(registers) || !resolved_) Resolve(registers, pool.size());
    current_ = steps_.size();
    for (const Location& end : ends_) {
      Require(end.bytes <= memory.size(end.slot), "views within their buffers");
    }
    memory.Reserve(RunMemory::kScratch, std::min<size_t>(scratch_bytes_, INT64_MAX), false);
    pool.Limit(memory.ScratchCopiesThatFit(pool.size()));
    if (profile == nullptr) return RunAll(memory, pool);
    for (current_ = 0; current_ < steps_.size(); ++current_) {
      ProfileStep(steps_[current_], memory, pool, *profile);
    }
  } catch (const Error& error) {
    if (current_ == steps_.size()) throw;
    throw Blaming(*steps_[current_].source, error);
  }
}

bool StepList::NoteChanges(std::span<const int64_t> registers) {
  bool changed = false;
  for (Watch& watch : watches_) {
    changed |= std::exchange(watch.value, registers[watch.index]) != registers[watch.index];
  }
  return changed;
}

void StepList::Resolve(std::span<const int64_t> registers, int threads) {
  resolved_ = false;
  scratch_bytes_ = 0;
  for (Location& end : ends_) end.bytes = 0;
  for (current_ = 0; current_ < steps_.size(); ++current_) {
    ResolveStep(steps_[current_], registers, threads);
    scratch_bytes_ = std::max(scratch_bytes_, steps_[current_].scratch_bytes);
  }
  resolved_ = true;
}

void StepList::ResolveStep(Step& step, std::span<const int64_t> registers, int threads) {
  for (size_t i = step.first_value; i < step.end_value; ++i) {
    const int64_t value = registers[value_registers_[i]];
    if (std::exchange(values_[i], value) != value) step.prepared = false;
  }
  for (size_t i = step.first_input; i < step.end_operand; ++i) {
    if (!operands_[i].present()) continue;
    const Position& position = positions_[i];
    const Operand stored = {position.stored, operands_[i].dims, operands_[i].strides,
                            operands_[i].encoding};
    const ByteRange range = RangeOf(stored, registers[position.base], registers[position.offset],
                                    position.most_elements);
    origins_[i] = {range.end > 0 ? position.slot : RunMemory::kNowhere, range.origin};
    ends_[position.end].bytes = std::max(ends_[position.end].bytes, range.end);
  }
  if (step.prepared) return;
  const StepShapes shapes = ShapesOf(step, threads);
  CheckContract(step.contract, shapes, /*first_time=*/!step.kernel);
  if (!step.kernel) step.kernel = stream_.MakeKernel(*step.source);
  step.scratch_bytes = step.kernel->Prepare(shapes);
  step.replayable = step.kernel->replayable();
  step.prepared = true;
}

StepShapes StepList::ShapesOf(const Step& step, int threads) const {
  const Operand* operands = operands_.data();
  return {{operands + step.first_input, operands + step.first_output},
          {operands + step.first_output, operands + step.end_operand},
          {values_.data() + step.first_argument, values_.data() + step.end_value},
          threads};
}

void StepList::RunAll(const RunMemory& memory, ThreadPool& pool) {
  for (current_ = 0; current_ < steps_.size();) {
    ThrowIfInterrupted();
    if (steps_[current_].replayable) {
      ReplaySteps(memory, pool);
    } else {
      WaitForDevice();
      RunStep(steps_[current_], memory, pool);
      ++current_;
    }
  }
}

// Moves past all the replayable steps that come next.
void StepList::ReplaySteps(const RunMemory& memory, ThreadPool& pool) {
  const auto number = [](const void* address) { return reinterpret_cast<intptr_t>(address); };
  replay_key_.assign({number(&steps_[current_]), number(memory.address(RunMemory::kScratch))});
  for (const Watch& watch : watches_) replay_key_.push_back(watch.value);
  for (const Location& end : ends_) replay_key_.push_back(number(memory.address(end.slot)));
  const size_t first = current_;
  size_t end = first;
  while (end < steps_.size() && steps_[end].replayable) ++end;
  stream_.Replay(replay_key_, [&] {
    for (current_ = first; current_ < end; ++current_) RunStep(steps_[current_], memory, pool);
  });
  current_ = end;
}

// What the wait throws is about an earlier step, and names that step itself.
void StepList::WaitForDevice() {
  const size_t next = std::exchange(current_, steps_.size());
  stream_.Wait();
  current_ = next;
}

void StepList::RunStep(const Step& step, const RunMemory& memory, ThreadPool& pool) {
  for (size_t i = step.first_input; i < step.end_operand; ++i) {
    // Any store would take the line from the workers' caches.
    std::byte* address = memory.address(origins_[i].slot) + origins_[i].bytes;
    if (addresses_[i] != address) addresses_[i] = address;
  }
  try {
    step.kernel->Run({addresses_.data() + step.first_input, addresses_.data() + step.first_output,
                      memory.address(RunMemory::kScratch), pool, step.scratch_bytes});
  } catch (const Error&) {
    ShowOperands(step, memory);
    throw;
  }
}

void StepList::ShowOperands(const Step& step, const RunMemory& memory) const {
  using Kind = contract::Port::Kind;
  std::vector<SeenOperand> seen;
  for (const contract::Port& port : step.contract.ports()) {
    if (port.kind == Kind::kArgument) continue;
    const bool is_output = port.kind == Kind::kOutput;
    const size_t first = (is_output ? step.first_output : step.first_input) + port.index;
    const size_t end = is_output ? step.end_operand : step.first_output;
    for (size_t i = first; i < (port.variadic ? end : std::min(end, first + 1)); ++i) {
      if (!operands_[i].present()) continue;
      seen.push_back(
          {port.name, is_output, operands_[i], addresses_[i], memory.is_weight(origins_[i].slot)});
      seen.back().operand.dtype = positions_[i].stored;
    }
  }
  StepWitness::Show(seen);
}

void StepList::ProfileStep(const Step& step, const RunMemory& memory, ThreadPool& pool,
                           Profile& profile) {
  using Seconds = std::chrono::duration<double>;
  WaitForDevice();
  const auto start = std::chrono::steady_clock::now();
  RunStep(step, memory, pool);
  WaitForDevice();
  const auto end = std::chrono::steady_clock::now();
  const StepShapes shapes = ShapesOf(step, pool.size());
  profile.records.push_back(
      {.step = step.source,
       .kernel = std::string(step.kernel->name()),
       .nodes = NodesOf(*step.source),
       .shapes = Text("{} -> {}", ShapesText(shapes.inputs), ShapesText(shapes.outputs)),
       .flops = step.kernel->flops(),
       .start_seconds = Seconds(start - profile.start).count(),
       .seconds = Seconds(end - start).count()});
  profile.start += std::chrono::steady_clock::now() - end;  // The record is not the model's work.
}

}  // namespace rt2
