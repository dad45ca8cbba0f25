// The inputs that a model accepts and the outputs that it promises.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime_rt2/api/tensor.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {

class Signature {
 public:
  explicit Signature(const fb::Plan& plan);

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& optional_inputs() const { return optional_inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  const std::vector<TensorInfo>& states() const { return states_; }

  // Checks number, types, shapes and gears. A refusal says what was expected.
  void CheckInputs(std::span<const TensorView> given) const;

  // Checks the dims that a state is about to have.
  void CheckState(size_t state, std::span<const int64_t> dims) const;

  // Such as "'ids' int64[1, 128], 'mask' int64[1, 128]".
  std::string InputsText() const;

 private:
  void CheckGear(std::span<const TensorView> given) const;

  const fb::Gears* gears_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> optional_inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<TensorInfo> states_;
};

}  // namespace rt2
