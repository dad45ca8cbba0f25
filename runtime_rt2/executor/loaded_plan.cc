#include "runtime_rt2/executor/loaded_plan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/leased_mapping.h"
#include "runtime_rt2/executor/default_options.h"
#include "runtime_rt2/executor/open_device.h"
#include "runtime_rt2/format/loader.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/format/weight_table.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

VerifiedPlan Verify(std::span<const std::byte> file, const OmSections& sections, int threads) {
  ThreadPool pool(threads);
  if (!file.empty()) VerifyOmChecksum(file, pool);
  return LoadPlan(sections);
}

OmSections WithPlan(OmSections sections, std::span<const std::byte> plan) {
  sections.plan = plan;
  return sections;
}

}  // namespace

LoadedPlan::LoadedPlan(std::shared_ptr<const void> storage, std::span<const std::byte> file,
                       OmSections sections, const ModelOptions& options, LeasedMapping* mapping)
    : storage_(std::move(storage)),
      mapping_(mapping),
      own_plan_(sections.plan.begin(), mapping ? sections.plan.end() : sections.plan.begin()),
      options_(WithDefaults(options)),
      threads_(UsableThreads(options_.threads)),
      verified_(Verify(file, mapping ? WithPlan(sections, own_plan_) : sections, threads_)),
      signature_(*verified_.plan),
      format_version_(sections.version),
      weights_(sections.weights),
      device_(OpenDevice(options_.device)),
      on_device_(device_.Load(*verified_.plan, weights_, options_)) {}

void LoadedPlan::Run(std::unique_ptr<Executor>& executor, std::span<const TensorView> inputs,
                     OutputAllocator& outputs, std::vector<StepRecord>* profile,
                     SessionState* state) const {
  if (state == nullptr) RequireNoState();
  std::vector<TensorView> storage;
  inputs = Completed(inputs, storage);
  ConfirmWeights();
  std::unique_ptr<Executor> held = TakeOrMake(executor);
  std::optional<Profile> recording;
  if (profile != nullptr) recording.emplace(Profile{*profile});
  try {
    held->Run(inputs, outputs, recording ? &*recording : nullptr, state);
    executor = std::move(held);
    ConfirmWeights();
  } catch (...) {
    held.reset();  // Its stream may still be writing the state.
    if (state != nullptr) state->RollBack();
    throw;
  }
  if (state != nullptr) state->Commit();
}

Executor::OutputDims LoadedPlan::FindOutputDims(std::unique_ptr<Executor>& executor,
                                                std::span<const TensorView> inputs) const {
  RequireNoState();
  std::vector<TensorView> storage;
  inputs = Completed(inputs, storage);
  std::unique_ptr<Executor> held = TakeOrMake(executor);
  Executor::OutputDims dims = held->FindOutputDims(inputs);
  executor = std::move(held);
  return dims;
}

std::unique_ptr<Executor> LoadedPlan::TakeOrMake(std::unique_ptr<Executor>& executor) const {
  if (executor) return std::move(executor);
  return std::make_unique<Executor>(verified_, weights_, device_, on_device_->OpenStream(),
                                    threads_, options_);
}

std::span<const TensorView> LoadedPlan::Completed(std::span<const TensorView> inputs,
                                                  std::vector<TensorView>& storage) const {
  signature_.CheckInputs(inputs);
  const size_t required = signature_.inputs().size();
  const auto is_fed = [](const TensorView& input) { return input.dtype != DataType::kUndefined; };
  if (std::ranges::none_of(inputs.subspan(required), is_fed)) return inputs.first(required);
  storage.assign(inputs.begin(), inputs.end());
  storage.resize(required + signature_.optional_inputs().size());
  for (size_t i = required; i < storage.size(); ++i) {
    if (is_fed(storage[i])) continue;
    const fb::Weight& weight =
        *plan().weights()->Get(plan().defaults()->weights()->Get(i - required));
    const auto& dims = OrEmpty(weight.dims());
    storage[i] = {static_cast<DataType>(weight.dtype()),
                  {dims.data(), dims.size()},
                  WeightIn(weights_, weight).data()};
  }
  signature_.CheckInputs(storage);  // Files are not trusted.
  return storage;
}

void LoadedPlan::RequireNoState() const {
  if (signature_.states().empty()) return;
  throw Error(Code::kInvalidArgument,
              "the model keeps state between runs, so only a session can run it; open one with "
              "model.session() or Model::OpenSession(), or compile without --state");
}

void LoadedPlan::ConfirmWeights() const {
  if (mapping_ != nullptr) mapping_->Confirm();
}

}  // namespace rt2
