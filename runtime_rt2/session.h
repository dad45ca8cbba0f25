#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "runtime_rt2/api/step_record.h"
#include "runtime_rt2/api/tensor.h"

namespace rt2 {

class LoadedPlan;

// The state, work memory and prepared kernels for one run at a time; see Model::OpenSession. It may
// outlive its Model, pass from thread to thread, and be used in the child after fork. A run that
// begins while another is in progress throws, and leaves that one undisturbed.
class Session {
 public:
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // As those of Model. A run that fails leaves the state as it was.
  std::vector<Tensor> Run(std::span<const TensorView> inputs,
                          std::vector<StepRecord>* profile = nullptr);
  std::vector<Tensor> Run(std::initializer_list<TensorView> inputs) {
    return Run(std::span(inputs.begin(), inputs.size()));
  }
  std::vector<Tensor> RunOnDevice(std::span<const TensorView> inputs);
  void Run(std::span<const TensorView> inputs, OutputAllocator& outputs,
           std::vector<StepRecord>* profile = nullptr);

  // How far the state has grown: for a language model, in tokens. 0 if none of it only appends.
  int64_t length() const;
  // Forgets what was appended after `length`. With state that keeps no history, such as an RNN's,
  // it can only go back to 0. State that is set once, such as an encoder's keys, stays.
  void Rewind(int64_t length);
  // Forgets all the state, and frees its memory.
  void Reset();

 private:
  friend class Model;
  struct State;
  explicit Session(std::shared_ptr<const LoadedPlan> plan);

  State& state() const;

  // Owned. Exit leaves it in place, for a thread that still runs a static session.
  State* state_ = nullptr;
};

}  // namespace rt2
