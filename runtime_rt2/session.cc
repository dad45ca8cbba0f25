#include "runtime_rt2/session.h"

#include <mutex>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/base/process.h"
#include "runtime_rt2/executor/loaded_plan.h"
#include "runtime_rt2/executor/tensor_allocator.h"
#include "runtime_rt2/threads/runtime.h"

namespace rt2 {

struct Session::State {
  std::shared_ptr<const LoadedPlan> plan;
  ForkSafeLock in_use;
  std::unique_ptr<Executor> executor;
  SessionState tensors{plan->plan(), plan->signature(), plan->device()};

  std::unique_lock<ForkSafeLock> Lock() {
    std::unique_lock held(in_use, std::try_to_lock);
    if (held) return held;
    throw Error(Code::kInvalidArgument,
                "this session is already running, and serves one run at a time; open a session "
                "for each thread{}",
                plan->signature().states().empty() ? ", or run the model itself" : "");
  }
};

Session::Session(std::shared_ptr<const LoadedPlan> plan) : state_(new State{std::move(plan)}) {}
Session::Session(Session&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}

Session& Session::operator=(Session&& other) noexcept {
  delete std::exchange(state_, std::exchange(other.state_, nullptr));
  return *this;
}

Session::~Session() {
  if (!IsExiting()) delete state_;
}

Session::State& Session::state() const {
  if (state_ == nullptr)
    throw Error(Code::kInvalidArgument, "this session has been moved from; open another");
  return *state_;
}

std::vector<Tensor> Session::Run(std::span<const TensorView> inputs,
                                 std::vector<StepRecord>* profile) {
  TensorAllocator allocator(*state().plan, CpuDevice());
  Run(inputs, allocator, profile);
  return allocator.TakeTensors();
}

std::vector<Tensor> Session::RunOnDevice(std::span<const TensorView> inputs) {
  const LoadedPlan& plan = *state().plan;
  TensorAllocator allocator(plan, plan.device());
  Run(inputs, allocator);
  return allocator.TakeTensors();
}

void Session::Run(std::span<const TensorView> inputs, OutputAllocator& outputs,
                  std::vector<StepRecord>* profile) {
  const auto held = state().Lock();
  auto& [plan, in_use, executor, tensors] = state();
  const Runtime::Caller caller(plan->threads());
  plan->Run(executor, inputs, outputs, profile, &tensors);
}

int64_t Session::length() const {
  const auto held = state().Lock();
  return state().tensors.length();
}

void Session::Rewind(int64_t length) {
  const auto held = state().Lock();
  state().tensors.Rewind(length);
}

void Session::Reset() {
  const auto held = state().Lock();
  state().tensors.Reset();
}

}  // namespace rt2
