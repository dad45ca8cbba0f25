// Runs a plan. An executor serves one run at a time, and keeps its memory and prepared kernels for
// the next.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime_rt2/api/model_options.h"
#include "runtime_rt2/api/tensor.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/executor/run_memory.h"
#include "runtime_rt2/executor/session_state.h"
#include "runtime_rt2/executor/step_list.h"
#include "runtime_rt2/format/verifier.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {

class Executor {
 public:
  using OutputDims = std::vector<std::optional<std::vector<int64_t>>>;

  // options.memory_limit is final: 0 has no special meaning here.
  Executor(const VerifiedPlan& plan, std::span<const std::byte> weights, const Device& device,
           std::unique_ptr<Stream> stream, int threads, const ModelOptions& options);

  // The inputs have passed Signature::CheckInputs, and hold all of the optional ones or none. An
  // executor that has thrown is of no more use.
  // `state` is null if the plan has none. The caller commits it, or rolls it back.
  void Run(std::span<const TensorView> inputs, OutputAllocator& outputs, Profile* profile,
           SessionState* state);
  OutputDims FindOutputDims(std::span<const TensorView> inputs);

 private:
  struct OpenSize {
    uint32_t input, axis;
    uint32_t result;  // A register.
  };

  static void ListOpenSizes(const fb::Input& input, uint32_t index, std::vector<OpenSize>& sizes);
  void BindSizes(std::span<const TensorView> inputs);
  void BindInputs(std::span<const TensorView> inputs);
  void BindState(std::span<const TensorView> inputs);
  void RunBlock(uint32_t block);
  void RunSegment(const fb::Segment& segment, std::unique_ptr<StepList>& steps);
  void RunLoop(const fb::Loop& loop);
  uint32_t BranchTaken(const fb::If& branch) const;
  int64_t ReadElement(const fb::View& view) const;
  std::vector<int64_t> ReadVector(const fb::View& view) const;
  std::span<const int64_t> DimsIn(const flatbuffers::Vector<uint32_t>* registers);
  void UpdateState(const fb::StateUpdate& update);
  void AllocateOutput(const fb::Result& result);
  bool FollowSizes(uint32_t block, OutputDims& dims);

  const VerifiedPlan& verified_;
  const fb::Plan& plan_;
  std::unique_ptr<Stream> stream_;
  ThreadPool pool_;
  uint64_t iteration_limit_;
  RunMemory memory_;
  std::vector<int64_t> registers_;
  // [block][segment]. Each is made when it first runs.
  std::vector<std::vector<std::unique_ptr<StepList>>> steps_;
  std::vector<OpenSize> open_sizes_;
  std::vector<OpenSize> open_state_sizes_;
  std::vector<int64_t> result_dims_;

  // Of the current run.
  OutputAllocator* outputs_ = nullptr;
  Profile* profile_ = nullptr;
  SessionState* state_ = nullptr;
  std::vector<uint8_t> output_allocated_;
  uint64_t iterations_ = 0;
};

}  // namespace rt2
