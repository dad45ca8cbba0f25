// The steps of one segment, with their kernels and resolved operands.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime_rt2/api/step_record.h"
#include "runtime_rt2/contracts/contract.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/executor/run_memory.h"
#include "runtime_rt2/format/verifier.h"

namespace rt2 {

struct Profile {
  std::vector<StepRecord>& records;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

class StepList {
 public:
  StepList(const fb::Segment& segment, const VerifiedPlan& plan, const RunMemory& memory,
           Stream& stream);

  // Checks and prepares the steps whose registers have changed, checks that all views lie within
  // their buffers, and runs the steps. `profile` may be null.
  void Run(std::span<const int64_t> registers, RunMemory& memory, ThreadPool& pool,
           Profile* profile);

 private:
  struct Step {
    const fb::Step* source;
    Contract contract;
    std::unique_ptr<Kernel> kernel;
    // Its ranges of the operand tables, inputs first, and of the values.
    uint32_t first_input, first_output, end_operand;
    uint32_t first_value, first_argument, end_value;
    bool prepared = false;
    bool replayable = false;
    size_t scratch_bytes = 0;
  };
  struct Position {
    RunMemory::Slot slot;
    DataType stored;
    uint32_t rank;
    uint32_t base, offset;  // Registers.
    uint32_t end;           // The entry of ends_ for its slot.
    int64_t most_elements = kMaxElements;
  };
  struct Location {
    RunMemory::Slot slot;
    int64_t bytes;
  };
  struct Watch {
    uint32_t index;
    int64_t value;
  };

  void AddOperand(const fb::View& view, const RunMemory& memory);
  void WidenLimitOfIndexed(const Step& step);
  void ListBuffers();
  void WatchVariables(const VerifiedPlan& plan);
  bool NoteChanges(std::span<const int64_t> registers);
  void Resolve(std::span<const int64_t> registers, int threads);
  void ResolveStep(Step& step, std::span<const int64_t> registers, int threads);
  StepShapes ShapesOf(const Step& step, int threads) const;
  void RunAll(const RunMemory& memory, ThreadPool& pool);
  void ReplaySteps(const RunMemory& memory, ThreadPool& pool);
  void WaitForDevice();
  void RunStep(const Step& step, const RunMemory& memory, ThreadPool& pool);
  void ShowOperands(const Step& step, const RunMemory& memory) const;
  void ProfileStep(const Step& step, const RunMemory& memory, ThreadPool& pool, Profile& profile);

  Stream& stream_;
  std::vector<Step> steps_;
  std::vector<Watch> watches_;
  bool resolved_ = false;
  size_t current_ = 0;  // The step that an error is about.

  // One entry for each operand of each step.
  std::vector<Operand> operands_;
  std::vector<Position> positions_;
  std::vector<Location> origins_;
  std::vector<std::byte*> addresses_;

  // Every dim, stride and argument, and the register that it comes from.
  std::vector<int64_t> values_;
  std::vector<uint32_t> value_registers_;

  std::vector<Location> ends_;  // How far the steps reach into each buffer that they use.
  size_t scratch_bytes_ = 0;
  std::vector<int64_t> replay_key_;
};

}  // namespace rt2
