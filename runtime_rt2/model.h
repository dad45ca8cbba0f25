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

#include "runtime_rt2/base/data_type.h"

namespace rt2 {

struct ModelOptions {
  // 0: the value of the environment variable RT2_THREADS, or else as many as the affinity mask and
  // the container's quota allow. No more are started than those CPUs, or 8 if that is more.
  int threads = 0;
  // "cpu" or "cuda". "": the value of the environment variable RT2_DEVICE, or else "cpu".
  std::string device;
  // The bytes that one run may take for its outputs and intermediate tensors. 0: the value of the
  // environment variable RT2_MEMORY_LIMIT, or else the memory of the machine or container.
  uint64_t memory_limit = 0;
  // The loop iterations that one run may take in all, for models that are not trusted. 0: any.
  uint64_t iteration_limit = 0;
  bool allow_embedded_code = false;   // Consent to run native code that the file holds.
  bool allow_python_runtime = false;  // Consent to run the Python ops that the file names.
};

struct DimInfo {
  int64_t min = 0;
  int64_t max = -1;  // -1: no bound.
  std::string name;

  int64_t size() const { return min == max ? min : -1; }
};

struct TensorInfo {
  std::string name;
  DataType dtype = DataType::kUndefined;
  std::vector<DimInfo> dims;

  // Such as "float32[batch, 3, 32~640, ?]".
  std::string TypeText() const;
};

// Dense, row-major and aligned for its type. It owns nothing. Here and in an OutputAllocator, the
// memory may be the host's or that of the model's device.
struct TensorView {
  DataType dtype = DataType::kUndefined;
  std::span<const int64_t> dims;
  const void* data = nullptr;
};

struct Tensor {
  DataType dtype = DataType::kUndefined;
  std::vector<int64_t> dims;
  std::shared_ptr<std::byte> data;
  size_t byte_size = 0;

  TensorView view() const { return {dtype, dims, data.get()}; }
  template <class T>
  std::span<T> values() const {
    return {reinterpret_cast<T*>(data.get()), byte_size / sizeof(T)};
  }
};

// Lets the caller place outputs in its own memory, which must not overlap an input.
class OutputAllocator {
 public:
  virtual ~OutputAllocator() = default;
  // Called once for each output, on the thread that called Run. It may throw.
  virtual void* Allocate(size_t output, std::span<const int64_t> dims, size_t bytes) = 0;
};

// One execution of one step. Its node names live as long as the model.
struct StepRecord {
  const void* step = nullptr;  // The same for each execution of a step.
  std::string kernel;
  std::vector<std::string_view> nodes;
  std::string shapes;
  double flops = 0;
  double start_seconds = 0;  // Since the run began.
  double seconds = 0;
};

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
  // Borrows a bare plan (8-byte aligned) and its weights. With threads = 1 this takes only
  // microseconds, so the compiler folds constants with it.
  static Model FromPlan(std::span<const std::byte> plan, std::span<const std::byte> weights,
                        const ModelOptions& options);
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  // Throws, naming the inputs that there are, if there is none of that name.
  size_t InputIndex(std::string_view name) const;
  int threads() const;
  const std::string& device() const;
  // For tools that show or interpret the file; see format/plan.fbs.
  const fb::Plan& plan() const;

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
  class Loaded;
  explicit Model(std::unique_ptr<Loaded> loaded);

  // Owned. Exit leaves it in place, for the threads that still run a static model.
  Loaded* loaded_ = nullptr;
};

}  // namespace rt2
