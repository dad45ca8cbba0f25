#include "compiler/lowering/plan/plan_builder.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/limits.h"

namespace ge {
namespace {

template <class T>
const std::vector<T>* UnlessEmpty(const std::vector<T>& list) {
  return list.empty() ? nullptr : &list;
}

// A branch that is never taken may give a state any rank.
AxisOrder WithOutermost(size_t axis, size_t rank) {
  AxisOrder order = RowMajor(rank);
  if (axis < rank) std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  return order;
}

}  // namespace

PlanBuilder::PlanBuilder() : segments_(1), blocks_({{0}}) {}

Register PlanBuilder::Apply(fb::IntegerOp op, Register a, Register b) {
  return integers_.Apply(op, a, b, current().program);
}

void PlanBuilder::Move(Register to, Register from) {
  current().program.emplace_back(fb::IntegerOp::Move, to, from, 0, 0);
}

void PlanBuilder::AddCheck(Register condition, const std::vector<std::string>& texts,
                           const Dims& values) {
  const Registers shown = ComputeAll(values);
  current().program.emplace_back(fb::IntegerOp::Check, 0, condition, checks_.size(), 0);
  checks_.push_back(fb::CreateCheck(tables_, tables_.CreateVectorOfStrings(texts), shown));
}

void PlanBuilder::Reserve(BufferId variable, Expr bytes, bool keep) {
  Touch(variable);
  current().variable_reserves.emplace_back(variable, Compute(bytes), keep);
}

View PlanBuilder::Result(uint32_t output, DataType dtype, const Dims& dims) {
  current().results.push_back(fb::CreateResult(tables_, output, ComputeAll(dims)));
  return View::Dense(memory_.External(fb::BufferKind::Output, output), dtype, dims);
}

View PlanBuilder::StateView(uint32_t state, DataType dtype, const Dims& dims, size_t axis) {
  return View::Dense(memory_.External(fb::BufferKind::State, state), dtype, dims,
                     WithOutermost(axis, dims.size()));
}

View PlanBuilder::ReplaceState(uint32_t state, DataType dtype, const Dims& dims, size_t axis) {
  current().updates.push_back({state, ComputeAll(dims), false});
  return View::Dense(memory_.External(fb::BufferKind::NextState, state), dtype, dims,
                     WithOutermost(axis, dims.size()));
}

void PlanBuilder::UpdateStateInPlace(uint32_t state, const Dims& dims, const View& overwritten) {
  std::optional<UnplacedView> places;
  if (overwritten.present()) {
    // They are read before the steps of their segment.
    if (current().Writes(overwritten.buffer)) StartSegment();
    places = Use({&overwritten, 1})[0];
  }
  current().updates.push_back({state, ComputeAll(dims), true, places});
}

void PlanBuilder::AddStep(const StepSpec& step) {
  ++step_count_;
  if (step.type == fb::Op::Elementwise && step.outputs.size() == 1) AllowInPlace(step);
  current().steps.push_back({step.type, step.op, Use(step.inputs), Use(step.outputs),
                             ComputeAll(step.arguments), tables_.CreateVectorOfStrings(step.nodes),
                             step.precision});
}

// An element-wise step may write over a buffer if it reads each element just where it writes it.
void PlanBuilder::AllowInPlace(const StepSpec& step) {
  std::vector<BufferId> buffers;
  for (const View& input : step.inputs) buffers.push_back(input.buffer);
  for (View input : step.inputs) {
    const BufferId buffer = std::exchange(input.buffer, step.outputs[0].buffer);
    if (!input.SameElements(step.outputs[0])) std::erase(buffers, buffer);
  }
  memory_.AllowInPlace(step.outputs[0].buffer, std::move(buffers));
}

std::vector<Register> PlanBuilder::StartSegment(
    std::span<const View> elements, std::span<const std::pair<BufferId, BufferId>> swaps) {
  Segment next = {.swaps = {swaps.begin(), swaps.end()}};
  std::vector<Register> results;
  for (const View& element : elements) {
    results.push_back(integers_.NewRegister());
    next.reads.emplace_back(Describe(element), results.back());
    // It must have its size before the reads, even if no step wrote it.
    Touch(element.buffer);
  }
  blocks_[block_].push_back(segments_.size());
  segments_.push_back(std::move(next));
  for (const View& element : elements) Touch(element.buffer);
  for (const auto& [first, second] : swaps) {
    Touch(first);
    Touch(second);
  }
  return results;
}

uint32_t PlanBuilder::AddBlock(const Body& body) {
  if (++depth_ > rt2::kMaxBlockNesting) {
    throw rt2::Error(rt2::Code::kLimitExceeded, "If and Loop are nested more than {} deep",
                     rt2::kMaxBlockNesting);
  }
  const uint32_t outer = std::exchange(block_, blocks_.size());
  blocks_.emplace_back();
  const size_t mark = integers_.Mark();
  const bool reachable = reachable_;
  StartSegment();
  body();
  reachable_ = reachable;
  integers_.ForgetSince(mark);
  --depth_;
  return std::exchange(block_, outer);
}

void PlanBuilder::AddIf(Register condition, const Body& then_body, const Body& else_body) {
  Segment& owner = current();
  const uint32_t then_block = AddBlock(then_body);
  const uint32_t else_block = AddBlock(else_body);
  owner.control_type = fb::Control::If;
  owner.control = fb::CreateIf(tables_, condition, then_block, else_block).Union();
  StartSegment();
}

void PlanBuilder::AddLoop(Register condition, const Body& body) {
  Segment& owner = current();
  memory_.EnterLoop(segments_.size());
  const uint32_t block = AddBlock(body);
  memory_.LeaveLoop(segments_.size() - 1);
  owner.control_type = fb::Control::Loop;
  owner.control = fb::CreateLoop(tables_, condition, block).Union();
  StartSegment();
}

void PlanBuilder::Touch(BufferId buffer) {
  memory_.Touch(buffer, {segments_.size() - 1, step_count_}, current().program);
}

PlanBuilder::Registers PlanBuilder::ComputeAll(std::span<const Expr> exprs) {
  std::vector<Register> registers;
  registers.reserve(exprs.size());
  for (const Expr expr : exprs) registers.push_back(Compute(expr));
  const auto [entry, is_new] = lists_.try_emplace(std::move(registers));
  if (is_new) entry->second = tables_.CreateVector(entry->first);
  return entry->second;
}

PlanBuilder::UnplacedView PlanBuilder::Describe(const View& view) {
  if (!view.present()) return {};
  memory_.AskRoundedRows(view.buffer, view.roundable ? *view.dims.back().constant() : 0);
  return {view.buffer,
          view.dtype,
          Compute(view.offset),
          ComputeAll(view.dims),
          ComputeAll(view.strides),
          view.encoding};
}

std::vector<PlanBuilder::UnplacedView> PlanBuilder::Use(std::span<const View> views) {
  std::vector<UnplacedView> operands;
  operands.reserve(views.size());
  for (const View& view : views) {
    operands.push_back(Describe(view));
    if (view.present()) Touch(view.buffer);
  }
  return operands;
}

bool PlanBuilder::Segment::empty() const {
  return reads.empty() && swaps.empty() && program.empty() && variable_reserves.empty() &&
         reserves.empty() && results.empty() && updates.empty() && steps.empty() &&
         control.IsNull();
}

bool PlanBuilder::Segment::Writes(BufferId buffer) const {
  return std::ranges::any_of(steps, [&](const Step& step) {
    return std::ranges::count(step.outputs, buffer, &UnplacedView::buffer) > 0;
  });
}

size_t PlanBuilder::ViewHash::operator()(const ViewKey& key) const {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(key.data()), sizeof key});
}

flatbuffers::Offset<fb::View> PlanBuilder::Write(const UnplacedView& operand) {
  const Location at =
      operand.dtype != DataType::kUndefined ? memory_.Locate(operand.buffer) : Location();
  const auto dtype = static_cast<uint8_t>(operand.dtype);
  const auto encoding = static_cast<uint8_t>(operand.encoding);
  const auto [entry, is_new] = views_.try_emplace(
      {at.buffer, dtype, at.base, operand.offset, operand.dims.o, operand.strides.o,
       static_cast<uint32_t>(at.storage), encoding, at.rounded});
  if (is_new) {
    entry.value() = fb::CreateView(tables_, at.buffer, dtype, at.base, operand.offset, operand.dims,
                                   operand.strides, at.storage, encoding, at.rounded);
  }
  return entry->second;
}

flatbuffers::Offset<fb::Step> PlanBuilder::Write(const Step& step) {
  const auto write_all = [&](const std::vector<UnplacedView>& operands) {
    std::vector<flatbuffers::Offset<fb::View>> views;
    views.reserve(operands.size());
    for (const UnplacedView& operand : operands) views.push_back(Write(operand));
    return tables_.CreateVector(views);
  };
  const auto inputs = write_all(step.inputs);
  const auto outputs = write_all(step.outputs);
  return fb::CreateStep(tables_, step.type, step.op, inputs, outputs, step.arguments, step.nodes,
                        step.precision);
}

flatbuffers::Offset<fb::Segment> PlanBuilder::Write(Segment& segment) {
  std::vector<flatbuffers::Offset<fb::Read>> reads;
  for (const auto& [element, result] : segment.reads) {
    reads.push_back(fb::CreateRead(tables_, Write(element), result));
  }
  std::vector<fb::Swap> swaps;
  for (const auto& [first, second] : segment.swaps) {
    swaps.emplace_back(memory_.Locate(first).buffer, memory_.Locate(second).buffer);
  }
  for (const auto& [variable, bytes, keep] : segment.variable_reserves) {
    segment.reserves.emplace_back(memory_.Locate(variable).buffer, bytes, keep);
  }
  std::vector<flatbuffers::Offset<fb::StateUpdate>> updates;
  for (const auto& [state, dims, in_place, overwritten] : segment.updates) {
    updates.push_back(fb::CreateStateUpdate(tables_, state, dims, in_place,
                                            overwritten ? Write(*overwritten) : 0));
  }
  std::vector<flatbuffers::Offset<fb::Step>> steps;
  for (const Step& step : segment.steps) steps.push_back(Write(step));
  return fb::CreateSegmentDirect(tables_, UnlessEmpty(reads), UnlessEmpty(swaps),
                                 UnlessEmpty(segment.program), UnlessEmpty(segment.reserves),
                                 UnlessEmpty(segment.results), UnlessEmpty(steps),
                                 segment.control_type, segment.control, UnlessEmpty(updates));
}

uint32_t PlanBuilder::StoreWeight(WeightSpec spec) {
  const BufferId weight = memory_.Weight(std::move(spec));
  Touch(weight);
  return memory_.buffers()[memory_.Locate(weight).buffer].index();
}

std::vector<flatbuffers::Offset<fb::Weight>> PlanBuilder::WriteWeightTable() {
  std::vector<flatbuffers::Offset<fb::Weight>> table;
  for (const auto& [offset, spec] : memory_.weights().rows()) {
    table.push_back(fb::CreateWeightDirect(tables_, offset, static_cast<uint8_t>(spec.dtype),
                                           &spec.shape, static_cast<uint8_t>(spec.encoding)));
  }
  return table;
}

flatbuffers::DetachedBuffer PlanBuilder::Finish(const PlanInterface& interface) {
  std::vector<Instructions*> programs;
  for (Segment& segment : segments_) programs.push_back(&segment.program);
  memory_.Assign(programs, [&](size_t segment, uint32_t buffer, Register bytes) {
    segments_[segment].reserves.emplace_back(buffer, bytes, false);
  });
  std::vector<flatbuffers::Offset<fb::Block>> blocks;
  for (const std::vector<size_t>& block : blocks_) {
    std::vector<flatbuffers::Offset<fb::Segment>> segments;
    for (const size_t index : block) {
      if (!segments_[index].empty()) segments.push_back(Write(segments_[index]));
    }
    blocks.push_back(fb::CreateBlockDirect(tables_, &segments));
  }
  const auto weights = WriteWeightTable();
  tables_.Finish(fb::CreatePlanDirect(
      tables_, &integers_.initial_values(), &memory_.buffers(), &interface.inputs,
      &interface.outputs, interface.gears, &blocks, &checks_, &interface.properties, &weights,
      interface.metadata, UnlessEmpty(interface.states), interface.defaults));
  return tables_.Release();
}

}  // namespace ge
