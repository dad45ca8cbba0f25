#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime_rt2/acl/dataset.h"
#include "runtime_rt2/device/blame.h"

namespace rt2::acl {

// Copies the tensors of a step that fails on this thread, since the run's memory goes on to the
// next run before the program hears of the failure.
class FailedStep final : StepWitness {
 public:
  bool is_known() const { return is_known_; }
  const std::vector<TensorDesc>& inputs() const { return inputs_; }
  const std::vector<TensorDesc>& outputs() const { return outputs_; }

 private:
  void See(std::span<const SeenOperand> operands) override;
  TensorDesc CopyOf(const SeenOperand& seen);

  bool is_known_ = false;
  std::vector<TensorDesc> inputs_;
  std::vector<TensorDesc> outputs_;
  std::vector<std::shared_ptr<std::byte>> copies_;
};

}  // namespace rt2::acl
