#include "runtime_rt2/executor/executor.h"

#include <algorithm>
#include <string>
#include <utility>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/executor/byte_range.h"
#include "runtime_rt2/executor/integer_program.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {
namespace {

bool CanHold(const void* address, int64_t bytes, DataType dtype) {
  return bytes == 0 ||
         (address != nullptr && (reinterpret_cast<uintptr_t>(address) & (SizeOf(dtype) - 1)) == 0);
}

Error BadAddress(const flatbuffers::String* name, DataType dtype) {
  return Error(Code::kInvalidArgument, "the data of '{}' is null, or not aligned for {}",
               name->string_view(), Name(dtype));
}

bool FeedsDefault(const fb::Plan& plan, std::span<const TensorView> inputs) {
  return plan.defaults() != nullptr && OrEmpty(plan.defaults()->weights()).size() > 0 &&
         inputs.size() == plan.inputs()->size();
}

}  // namespace

Executor::Executor(const VerifiedPlan& plan, std::span<const std::byte> weights,
                   const Device& device, std::unique_ptr<Stream> stream, int threads,
                   const ModelOptions& options)
    : verified_(plan),
      plan_(*plan.plan),
      stream_(std::move(stream)),
      pool_(threads),
      iteration_limit_(options.iteration_limit),
      memory_(plan_, weights, *stream_, !device.has_host_memory(), options.memory_limit),
      registers_(plan_.registers()->begin(), plan_.registers()->end()),
      steps_(plan_.blocks()->size()),
      output_allocated_(OrEmpty(plan_.outputs()).size()) {
  for (uint32_t input = 0; input < OrEmpty(plan_.inputs()).size(); ++input)
    ListOpenSizes(*plan_.inputs()->Get(input), input, open_sizes_);
  for (uint32_t state = 0; state < OrEmpty(plan_.states()).size(); ++state)
    ListOpenSizes(*plan_.states()->Get(state)->input(), state, open_state_sizes_);
}

void Executor::ListOpenSizes(const fb::Input& input, uint32_t index, std::vector<OpenSize>& sizes) {
  const auto& dims = OrEmpty(input.dims());
  for (uint32_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis]->min() != dims[axis]->max())
      sizes.push_back({index, axis, dims[axis]->result()});
  }
}

void Executor::Run(std::span<const TensorView> inputs, OutputAllocator& outputs, Profile* profile,
                   SessionState* state) {
  state_ = state;
  outputs_ = &outputs;
  profile_ = profile;
  iterations_ = 0;
  memory_.BeginRun();
  BindSizes(inputs);
  BindInputs(inputs);
  if (state != nullptr) BindState(inputs);
  RunBlock(0);
  for (uint8_t& allocated : output_allocated_)
    Require(std::exchange(allocated, 0) == 1, "one Result for each output");
  memory_.EndRun();
  // A prompt needs far more than the tokens after it, during which the state grows.
  if (state != nullptr && OrEmpty(plan_.states()).size() > 0) memory_.Trim();
}

void Executor::BindSizes(std::span<const TensorView> inputs) {
  for (const uint32_t index : verified_.variables)
    registers_[index] = plan_.registers()->Get(index);
  for (const OpenSize& size : open_sizes_) {
    if (size.input < inputs.size()) registers_[size.result] = inputs[size.input].dims[size.axis];
  }
  if (const fb::Defaults* defaults = plan_.defaults())
    registers_[defaults->given()] = FeedsDefault(plan_, inputs) ? 1 : 0;
}

void Executor::BindInputs(std::span<const TensorView> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView& input = inputs[i];
    const int64_t bytes = ByteCount(input.dtype, input.dims);
    if (!CanHold(input.data, bytes, input.dtype))
      throw BadAddress(plan_.inputs()->Get(i)->name(), input.dtype);
    memory_.BindInput(i, input.data, bytes);
  }
}

void Executor::BindState(std::span<const TensorView> inputs) {
  state_->BeginRun(inputs, memory_, *stream_);
  for (const OpenSize& size : open_state_sizes_)
    registers_[size.result] = state_->dims(size.input)[size.axis];
}

void Executor::RunBlock(uint32_t block) {
  const auto& segments = OrEmpty(plan_.blocks()->Get(block)->segments());
  if (steps_[block].empty()) steps_[block].resize(segments.size());
  for (uint32_t i = 0; i < segments.size(); ++i) {
    const fb::Segment& segment = *segments[i];
    RunSegment(segment, steps_[block][i]);
    if (const fb::If* branch = segment.control_as_If()) RunBlock(BranchTaken(*branch));
    if (const fb::Loop* loop = segment.control_as_Loop()) RunLoop(*loop);
  }
}

uint32_t Executor::BranchTaken(const fb::If& branch) const {
  return registers_[branch.condition()] != 0 ? branch.then_block() : branch.else_block();
}

void Executor::RunLoop(const fb::Loop& loop) {
  while (registers_[loop.condition()] != 0) {
    if (++iterations_ > iteration_limit_ && iteration_limit_ != 0) {
      throw Error(Code::kLimitExceeded, "the model's loops passed the iteration_limit of {}",
                  iteration_limit_);
    }
    ThrowIfInterrupted();
    RunBlock(loop.body());
  }
}

void Executor::RunSegment(const fb::Segment& segment, std::unique_ptr<StepList>& steps) {
  for (const fb::Read* read : OrEmpty(segment.reads())) {
    registers_[read->result()] = ReadElement(*read->element());
  }
  for (const fb::Swap* swap : OrEmpty(segment.swaps())) {
    memory_.Swap(memory_.SlotOf(swap->first()), memory_.SlotOf(swap->second()));
  }
  RunIntegerProgram(plan_, segment, registers_);
  for (const fb::Reserve* reserve : OrEmpty(segment.reserves())) {
    memory_.Reserve(memory_.SlotOf(reserve->buffer()), registers_[reserve->bytes()],
                    reserve->keep());
  }
  for (const fb::Result* result : OrEmpty(segment.results())) AllocateOutput(*result);
  for (const fb::StateUpdate* update : OrEmpty(segment.updates())) UpdateState(*update);
  if (OrEmpty(segment.steps()).size() == 0) return;
  if (!steps) steps = std::make_unique<StepList>(segment, verified_, memory_, *stream_);
  steps->Run(registers_, memory_, pool_, profile_);
}

int64_t Executor::ReadElement(const fb::View& view) const {
  const Operand scalar{static_cast<DataType>(view.dtype())};
  const ByteRange range = RangeOf(scalar, registers_[view.base()], registers_[view.offset()]);
  const RunMemory::Slot slot = memory_.SlotOf(view.buffer());
  Require(range.end <= memory_.size(slot), "views within their buffers");
  return VisitElementType(scalar.dtype, [&]<class T>(T element) {
    stream_->Copy(&element, memory_.address(slot) + range.origin, sizeof element);
    stream_->Wait();
    return ConvertElement<int64_t>(ValueOf(element));
  });
}

std::vector<int64_t> Executor::ReadVector(const fb::View& view) const {
  const int64_t count = registers_[view.dims()->Get(0)];
  const int64_t stride = 1;
  const Operand vector = {DataType::kInt64, {&count, 1}, {&stride, 1}};
  const ByteRange range = RangeOf(vector, registers_[view.base()], registers_[view.offset()]);
  const RunMemory::Slot slot = memory_.SlotOf(view.buffer());
  Require(range.end <= memory_.size(slot), "views within their buffers");
  std::vector<int64_t> values(count);
  if (count == 0) return values;
  stream_->Copy(values.data(), memory_.address(slot) + range.origin, count * sizeof(int64_t));
  stream_->Wait();
  return values;
}

std::span<const int64_t> Executor::DimsIn(const flatbuffers::Vector<uint32_t>* registers) {
  result_dims_.clear();
  for (const uint32_t index : OrEmpty(registers)) result_dims_.push_back(registers_[index]);
  return result_dims_;
}

void Executor::UpdateState(const fb::StateUpdate& update) {
  const std::span<const int64_t> dims = DimsIn(update.dims());
  if (!update.in_place()) return state_->Replace(update.state(), dims, memory_, *stream_);
  state_->Grow(update.state(), dims, memory_, *stream_);
  if (update.overwritten() != nullptr)
    state_->SaveRows(update.state(), ReadVector(*update.overwritten()), memory_, *stream_);
}

void Executor::AllocateOutput(const fb::Result& result) {
  Require(std::exchange(output_allocated_[result.output()], 1) == 0, "one Result for each output");
  const fb::Output& output = *plan_.outputs()->Get(result.output());
  const auto dtype = static_cast<DataType>(output.dtype());
  const std::span<const int64_t> dims = DimsIn(result.dims());
  const int64_t bytes = ByteCount(dtype, dims);
  memory_.Charge(bytes);
  void* address = outputs_->Allocate(result.output(), dims, bytes);
  if (!CanHold(address, bytes, dtype)) throw BadAddress(output.name(), dtype);
  memory_.BindOutput(result.output(), address, bytes);
}

Executor::OutputDims Executor::FindOutputDims(std::span<const TensorView> inputs) {
  BindSizes(inputs);
  OutputDims dims(OrEmpty(plan_.outputs()).size());
  FollowSizes(0, dims);
  if (FeedsDefault(plan_, inputs)) return dims;  // The declared sizes are those with the defaults.
  // What follows a read or a loop may still have a shape that never changes.
  for (uint32_t i = 0; i < dims.size(); ++i) {
    const auto& declared = OrEmpty(plan_.outputs()->Get(i)->dims());
    const bool fixed =
        std::all_of(declared.begin(), declared.end(), [](int64_t size) { return size >= 0; });
    if (!dims[i] && fixed) dims[i].emplace(declared.begin(), declared.end());
  }
  return dims;
}

// Runs only the integer programs. Returns false on coming to something that needs a tensor.
bool Executor::FollowSizes(uint32_t block, OutputDims& dims) {
  for (const fb::Segment* segment : OrEmpty(plan_.blocks()->Get(block)->segments())) {
    if (OrEmpty(segment->reads()).size() > 0) return false;
    RunIntegerProgram(plan_, *segment, registers_);
    for (const fb::Result* result : OrEmpty(segment->results())) {
      CheckedElementCount(DimsIn(result->dims()));
      dims[result->output()] = result_dims_;
    }
    if (segment->control_as_Loop() != nullptr) return false;
    const fb::If* branch = segment->control_as_If();
    if (branch != nullptr && !FollowSizes(BranchTaken(*branch), dims)) return false;
  }
  return true;
}

}  // namespace rt2
