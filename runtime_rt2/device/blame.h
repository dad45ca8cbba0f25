// Tells the user which nodes of the model a step stands for.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/operand.h"

namespace rt2 {

namespace fb {
struct Step;
}

std::vector<std::string_view> NodesOf(const fb::Step& step);

class StepError : public Error {
 public:
  StepError(const Error& error, std::string nodes) : Error(error), nodes_(std::move(nodes)) {}

  // With commas between them.
  const std::string& nodes() const { return nodes_; }

 private:
  std::string nodes_;
};

// The error, with the names of the step's nodes in front. The executor does this for what a kernel
// throws, and a device for what Stream::Wait throws.
StepError Blaming(const fb::Step& step, const Error& error);

struct SeenOperand {
  std::string_view port;
  bool is_output;
  Operand operand;  // With the type in which it is stored.
  const std::byte* address;
  bool is_weight;  // Its memory lasts as long as the model.
};

// While one lives, a kernel that throws on its thread shows it the step's operands.
class StepWitness {
 public:
  StepWitness();
  StepWitness(const StepWitness&) = delete;
  StepWitness& operator=(const StepWitness&) = delete;
  virtual ~StepWitness();

  // To this thread's innermost, if it has one. What that throws is dropped for the step's own
  // error.
  static void Show(std::span<const SeenOperand> operands) noexcept;

 private:
  virtual void See(std::span<const SeenOperand> operands) = 0;

  StepWitness* outer_;
};

}  // namespace rt2
