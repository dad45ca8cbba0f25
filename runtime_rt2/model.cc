#include "runtime_rt2/model.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstring>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/base/leased_mapping.h"
#include "runtime_rt2/base/process.h"
#include "runtime_rt2/executor/executor.h"
#include "runtime_rt2/executor/signature.h"
#include "runtime_rt2/format/container.h"
#include "runtime_rt2/format/limits.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

// 0 if the variable is not set.
uint64_t NumberInEnvironment(const char* variable) {
  const std::string text = Environment(variable);
  if (text.empty()) return 0;
  const char* end = text.data() + text.size();
  uint64_t number = 0;
  const std::from_chars_result parsed = std::from_chars(text.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    throw Error(Code::kInvalidArgument, "{} is '{}'; expected a whole number", variable, text);
  }
  return number;
}

ModelOptions WithDefaults(ModelOptions options) {
  if (options.threads == 0) {
    options.threads =
        static_cast<int>(std::min<uint64_t>(NumberInEnvironment("RT2_THREADS"), kMaxThreads));
  }
  if (options.threads == 0) options.threads = std::min(AvailableCpus(), kMaxThreads);
  if (options.threads < 0 || options.threads > kMaxThreads) {
    throw Error(Code::kInvalidArgument, "threads is {}; expected 1 to {}, or 0 for all CPUs",
                options.threads, kMaxThreads);
  }
  options.device = DeviceNameOrDefault(options.device);
  if (options.memory_limit == 0) options.memory_limit = NumberInEnvironment("RT2_MEMORY_LIMIT");
  if (options.memory_limit == 0) options.memory_limit = AvailableMemory();
  return options;
}

// Threads beyond the CPUs only cost time and scratch memory. A few are allowed all the same, so
// that a small machine can divide work as a larger one does.
int PoolSize(int threads) {
  constexpr int kAlwaysAllowed = 8;
  return threads <= kAlwaysAllowed ? threads
                                   : std::min(threads, std::max(AvailableCpus(), kAlwaysAllowed));
}

class TensorAllocator final : public OutputAllocator {
 public:
  TensorAllocator(const std::vector<TensorInfo>& infos, Device& device)
      : tensors(infos.size()), infos_(infos), device_(device) {}

  void* Allocate(size_t output, std::span<const int64_t> dims, size_t bytes) override {
    tensors[output] = {
        infos_[output].dtype, {dims.begin(), dims.end()}, device_.Allocate(bytes), bytes};
    return tensors[output].data.get();
  }

  std::vector<Tensor> tensors;

 private:
  const std::vector<TensorInfo>& infos_;
  Device& device_;
};

}  // namespace

class Model::Loaded {
 public:
  // `storage` keeps `sections` alive. `file` is empty if there is no checksum to verify. `mapping`
  // is that of the file, if it has one.
  Loaded(std::shared_ptr<const void> storage, std::span<const std::byte> file, OmSections sections,
         const ModelOptions& options, LeasedMapping* mapping = nullptr)
      : storage_(std::move(storage)),
        mapping_(mapping),
        own_plan_(sections.plan.begin(), mapping ? sections.plan.end() : sections.plan.begin()),
        options_(WithDefaults(options)),
        pool_(PoolSize(options_.threads)),
        verified_(Verify(file, mapping ? own_plan_ : sections.plan, pool_)),
        signature_(*verified_.plan),
        weights_(sections.weights),
        device_(OpenDevice(options_.device)),
        on_device_(device_.Load(*verified_.plan, weights_, options_)) {}

  ~Loaded() {
    for (std::atomic<Executor*>& executor : idle_) delete executor.load();
  }

  const Signature& signature() const { return signature_; }
  const fb::Plan& plan() const { return *verified_.plan; }
  const ModelOptions& options() const { return options_; }
  Device& device() const { return device_; }

  void ConfirmWeights() const {
    if (mapping_ != nullptr) mapping_->Confirm();
  }

  // An executor that has thrown is dropped, with all the memory that it took.
  std::unique_ptr<Executor> TakeExecutor() {
    for (std::atomic<Executor*>& place : idle_) {
      if (place.load(std::memory_order_relaxed) == nullptr) continue;
      if (Executor* executor = place.exchange(nullptr)) return std::unique_ptr<Executor>(executor);
    }
    return std::make_unique<Executor>(verified_, weights_, device_, on_device_->OpenStream(), pool_,
                                      options_);
  }

  void GiveBack(std::unique_ptr<Executor> executor) {
    for (std::atomic<Executor*>& place : idle_) {
      executor.reset(place.exchange(executor.release()));
      if (!executor) return;
    }
  }

 private:
  static VerifiedPlan Verify(std::span<const std::byte> file, std::span<const std::byte> plan,
                             ThreadPool& pool) {
    if (!file.empty()) VerifyOmChecksum(file, pool);
    return VerifyPlan(plan);
  }

  std::shared_ptr<const void> storage_;
  LeasedMapping* mapping_;
  std::vector<std::byte> own_plan_;  // It must stay valid even if the mapping's contents are lost.
  ModelOptions options_;
  ThreadPool pool_;
  VerifiedPlan verified_;
  Signature signature_;
  std::span<const std::byte> weights_;
  Device& device_;
  std::unique_ptr<DeviceModel> on_device_;
  // No lock guards these, so fork cannot leave one held.
  std::array<std::atomic<Executor*>, 256> idle_{};
};

Model::Model(const std::string& path, const ModelOptions& options) {
  const auto file = std::make_shared<const MappedFile>(path);
  if (file->mapping() != nullptr) {
    file->mapping()->ConfirmSeparately();
    // A file that is not cached yet is then read, and mapped, in huge pages.
    madvise(const_cast<std::byte*>(file->bytes().data()), file->bytes().size(), MADV_HUGEPAGE);
  }
  try {
    loaded_ = new Loaded(file, file->bytes(), SplitOm(file->bytes()), options, file->mapping());
  } catch (const Error& error) {
    throw Error(error.code(), "cannot load '{}': {}", path, error.what());
  }
}

Model Model::FromMemory(std::span<const std::byte> file, const ModelOptions& options) {
  SplitOm(file);  // A foreign file is refused before it is copied.
  const std::shared_ptr<std::byte> storage = SharedHostMemory(file.size());
  std::memcpy(storage.get(), file.data(), file.size());
  const std::span<const std::byte> copy(storage.get(), file.size());
  return Model(std::make_unique<Loaded>(storage, copy, SplitOm(copy), options));
}

Model Model::FromPlan(std::span<const std::byte> plan, std::span<const std::byte> weights,
                      const ModelOptions& options) {
  return Model(std::make_unique<Loaded>(nullptr, std::span<const std::byte>(),
                                        OmSections{plan, weights}, options));
}

Model::Model(std::unique_ptr<Loaded> loaded) : loaded_(loaded.release()) {}
Model::Model(Model&& other) noexcept : loaded_(std::exchange(other.loaded_, nullptr)) {}

Model& Model::operator=(Model&& other) noexcept {
  delete std::exchange(loaded_, std::exchange(other.loaded_, nullptr));
  return *this;
}

Model::~Model() {
  if (!IsExiting()) delete loaded_;
}

const std::vector<TensorInfo>& Model::inputs() const { return loaded_->signature().inputs(); }
const std::vector<TensorInfo>& Model::outputs() const { return loaded_->signature().outputs(); }
int Model::threads() const { return loaded_->options().threads; }
const std::string& Model::device() const { return loaded_->options().device; }
const fb::Plan& Model::plan() const { return loaded_->plan(); }

size_t Model::InputIndex(std::string_view name) const {
  const auto found = std::ranges::find(inputs(), name, &TensorInfo::name);
  if (found != inputs().end()) return found - inputs().begin();
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs()) names.push_back(input.name);
  throw Error(Code::kInvalidInput, "the model has no input '{}'; expected {}{}", name,
              names.empty() ? "no inputs" : loaded_->signature().InputsText(),
              Suggestion(name, names));
}

std::vector<Tensor> Model::Run(std::span<const TensorView> inputs,
                               std::vector<StepRecord>* profile) const {
  TensorAllocator allocator(outputs(), CpuDevice());
  Run(inputs, allocator, profile);
  return std::move(allocator.tensors);
}

std::vector<Tensor> Model::RunOnDevice(std::span<const TensorView> inputs) const {
  TensorAllocator allocator(outputs(), loaded_->device());
  Run(inputs, allocator);
  return std::move(allocator.tensors);
}

void Model::Run(std::span<const TensorView> inputs, OutputAllocator& outputs,
                std::vector<StepRecord>* profile) const {
  Loaded& loaded = *loaded_;
  loaded.signature().CheckInputs(inputs);
  loaded.ConfirmWeights();
  std::unique_ptr<Executor> executor = loaded.TakeExecutor();
  std::optional<Profile> recording;
  if (profile != nullptr) recording.emplace(Profile{*profile});
  executor->Run(inputs, outputs, recording ? &*recording : nullptr);
  loaded.GiveBack(std::move(executor));
  loaded.ConfirmWeights();
}

std::vector<std::optional<std::vector<int64_t>>> Model::OutputDims(
    std::span<const TensorView> inputs) const {
  loaded_->signature().CheckInputs(inputs);
  std::unique_ptr<Executor> executor = loaded_->TakeExecutor();
  Executor::OutputDims dims = executor->FindOutputDims(inputs);
  loaded_->GiveBack(std::move(executor));
  return dims;
}

}  // namespace rt2
