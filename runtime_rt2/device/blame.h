// Tells the user which nodes of the model a step stands for.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime_rt2/base/error.h"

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

}  // namespace rt2
