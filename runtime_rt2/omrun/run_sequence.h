#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime_rt2/model.h"

namespace rt2 {

// Runs in one session, of which the last can be repeated, always from the same state.
class RunSequence {
 public:
  // `inputs` has those of each run, and there is at least one.
  RunSequence(const Model& model, std::vector<std::vector<Tensor>> inputs);

  // Gives the session the state that the earlier runs leave.
  void GoToLast();
  std::vector<Tensor> RunLast(std::vector<StepRecord>* profile = nullptr) {
    return session_.Run(views_.back(), profile);
  }

 private:
  Session session_;
  std::vector<std::vector<Tensor>> inputs_;
  std::vector<std::vector<TensorView>> views_;
  bool rewinds_;                   // Whether all the state can be taken back.
  std::optional<int64_t> length_;  // Before the last run.
};

}  // namespace rt2
