// A plan that has been verified and put on its device: all that a model's sessions share.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "runtime_rt2/api/model_options.h"
#include "runtime_rt2/executor/executor.h"
#include "runtime_rt2/executor/signature.h"
#include "runtime_rt2/executor/spare_outputs.h"
#include "runtime_rt2/format/container.h"

namespace rt2 {

class LeasedMapping;

// Immutable. It must outlive its executors.
class LoadedPlan {
 public:
  // `storage` keeps `sections` alive. `file` is empty if there is no checksum to verify. `mapping`
  // is that of the file, if it has one.
  LoadedPlan(std::shared_ptr<const void> storage, std::span<const std::byte> file,
             OmSections sections, const ModelOptions& options, LeasedMapping* mapping = nullptr);

  const Signature& signature() const { return signature_; }
  const fb::Plan& plan() const { return *verified_.plan; }
  uint32_t format_version() const { return format_version_; }
  const ModelOptions& options() const { return options_; }
  int threads() const { return threads_; }
  Device& device() const { return device_; }
  const SpareOutputs& spare_outputs() const { return spare_outputs_; }

  // These two make an executor if there is none. They hold it themselves meanwhile, so one that
  // throws is dropped with all the memory that it took, and a forked child never sees one in use.
  // A plan with state runs only with a session's, which changes only if the run succeeds.
  void Run(std::unique_ptr<Executor>& executor, std::span<const TensorView> inputs,
           OutputAllocator& outputs, std::vector<StepRecord>* profile,
           SessionState* state = nullptr) const;
  Executor::OutputDims FindOutputDims(std::unique_ptr<Executor>& executor,
                                      std::span<const TensorView> inputs) const;

 private:
  std::unique_ptr<Executor> TakeOrMake(std::unique_ptr<Executor>& executor) const;
  // Checks the inputs, and returns them with all the optional ones, or with none if none is fed.
  // The result may lie in `storage`.
  std::span<const TensorView> Completed(std::span<const TensorView> inputs,
                                        std::vector<TensorView>& storage) const;
  void RequireNoState() const;
  void ConfirmWeights() const;

  std::shared_ptr<const void> storage_;
  LeasedMapping* mapping_;
  std::vector<std::byte> own_plan_;  // It must stay valid even if the mapping's contents are lost.
  ModelOptions options_;
  int threads_;
  VerifiedPlan verified_;
  Signature signature_;
  SpareOutputs spare_outputs_{signature_.outputs().size()};
  uint32_t format_version_;
  std::span<const std::byte> weights_;
  Device& device_;
  std::unique_ptr<DeviceModel> on_device_;
};

}  // namespace rt2
