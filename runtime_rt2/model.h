// The C++ API: load an OM file and run it.
//
//   const rt2::Model model("resnet50.om");
//   const std::vector<rt2::Tensor> outputs = model.Run({{rt2::DataType::kFloat, dims, pixels}});
//
// Every failure is an rt2::Error, which is a std::runtime_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime_rt2/api/metadata.h"
#include "runtime_rt2/api/model_options.h"
#include "runtime_rt2/api/step_record.h"
#include "runtime_rt2/api/tensor.h"
#include "runtime_rt2/session.h"

namespace rt2 {

namespace fb {
struct Plan;
}

// Immutable: any number of threads may run it at once, and it works in the child after fork.
class Model {
 public:
  // Overwriting, replacing or deleting the file afterwards does not change the model's answers.
  explicit Model(const std::string& path, const ModelOptions& options = {});
  // Copies the bytes of an OM file.
  static Model FromMemory(std::span<const std::byte> file, const ModelOptions& options = {});
  // The models of a file that bundle_save_model wrote, in order. Bytes are copied.
  static std::vector<Model> FromBundle(const std::string& path, const ModelOptions& options = {});
  static std::vector<Model> FromBundle(std::span<const std::byte> file,
                                       const ModelOptions& options = {});
  // Borrows a bare plan (8-byte aligned) and its weights. With threads = 1 this takes only
  // microseconds, so the compiler folds constants with it.
  static Model FromPlan(std::span<const std::byte> plan, std::span<const std::byte> weights,
                        const ModelOptions& options);
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  const std::vector<TensorInfo>& inputs() const;
  // Inputs that have a default. A run may add them, in this order, after inputs(). It leaves one
  // out by ending before it, or with an empty TensorView.
  const std::vector<TensorInfo>& optional_inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  // What each session keeps between runs (atc --state). These are not among the inputs or outputs.
  const std::vector<TensorInfo>& states() const;
  // Counts on through the optional ones. Throws, naming the inputs, if there is none of that name.
  size_t InputIndex(std::string_view name) const;
  int threads() const;
  const std::string& device() const;
  // A copy, made on each call.
  Metadata metadata() const;
  // For tools that show or interpret the file; see format/plan.fbs.
  const fb::Plan& plan() const;
  uint32_t format_version() const;  // The file's. The plan is always of the newest format.

  Session OpenSession() const;

  // Each run borrows a session that is idle, or opens one. A model with state refuses.
  // `inputs` are in the order of inputs(). `profile`, if given, gains a record for each step.
  std::vector<Tensor> Run(std::span<const TensorView> inputs,
                          std::vector<StepRecord>* profile = nullptr) const;
  std::vector<Tensor> Run(std::initializer_list<TensorView> inputs) const {
    return Run(std::span(inputs.begin(), inputs.size()));
  }
  // Leaves the outputs, complete, in the memory of the model's device.
  std::vector<Tensor> RunOnDevice(std::span<const TensorView> inputs) const;
  // This form allocates nothing when the shapes are those of the last run.
  void Run(std::span<const TensorView> inputs, OutputAllocator& outputs,
           std::vector<StepRecord>* profile = nullptr) const;

  // The dims of each output, or nothing where they depend on values. It reads no input's data.
  std::vector<std::optional<std::vector<int64_t>>> OutputDims(
      std::span<const TensorView> inputs) const;

 private:
  struct Loaded;
  explicit Model(std::shared_ptr<const LoadedPlan> plan);

  // Owned. Exit leaves it in place, for the threads that still run a static model.
  Loaded* loaded_ = nullptr;
};

}  // namespace rt2
