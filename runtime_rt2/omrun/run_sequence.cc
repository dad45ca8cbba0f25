#include "runtime_rt2/omrun/run_sequence.h"

#include <algorithm>
#include <utility>

#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {
namespace {

bool CanRewind(const fb::Plan& plan) {
  const auto& states = OrEmpty(plan.states());
  return std::none_of(states.begin(), states.end(),
                      [](const fb::State* state) { return state->rewind() == fb::Rewind::Refuse; });
}

}  // namespace

RunSequence::RunSequence(const Model& model, std::vector<std::vector<Tensor>> inputs)
    : session_(model.OpenSession()), inputs_(std::move(inputs)), rewinds_(CanRewind(model.plan())) {
  for (const std::vector<Tensor>& tensors : inputs_) {
    std::vector<TensorView>& views = views_.emplace_back();
    for (const Tensor& tensor : tensors) views.push_back(tensor.view());
  }
}

void RunSequence::GoToLast() {
  if (length_ && rewinds_) return session_.Rewind(*length_);
  session_.Rewind(0);
  for (size_t run = 0; run + 1 < views_.size(); ++run) session_.Run(views_[run]);
  length_ = session_.length();
}

}  // namespace rt2
