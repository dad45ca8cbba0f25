#include "runtime_rt2/model.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/base/leased_mapping.h"
#include "runtime_rt2/base/process.h"
#include "runtime_rt2/executor/idle_cache.h"
#include "runtime_rt2/executor/loaded_plan.h"
#include "runtime_rt2/executor/tensor_allocator.h"
#include "runtime_rt2/format/bundle.h"
#include "runtime_rt2/format/metadata.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/threads/affinity.h"
#include "runtime_rt2/threads/runtime.h"

namespace rt2 {
namespace {

constexpr std::chrono::seconds kIdleSessionLifetime{5};

// Enough for a caller on each CPU, and for a small machine's pool of request threads.
size_t IdleSessionSlots() {
  constexpr int kFewest = 4;
  static const size_t kCount = std::max(ProcessCpus(), kFewest);
  return kCount;
}

// The bytes of an OM file or a bundle, and what keeps them.
struct Source {
  std::shared_ptr<const void> storage;
  std::span<const std::byte> bytes;
  LeasedMapping* mapping = nullptr;

  std::shared_ptr<const LoadedPlan> Load(std::span<const std::byte> om,
                                         const ModelOptions& options) const {
    return std::make_shared<LoadedPlan>(storage, om, SplitOm(om), options, mapping);
  }
};

template <class Load>
auto LoadFile(const std::string& path, const Load& load) {
  const auto file = std::make_shared<const MappedFile>(path);
  if (file->mapping() != nullptr) {
    file->mapping()->ConfirmSeparately();
    // A file that is not cached yet is then read, and mapped, in huge pages.
    madvise(const_cast<std::byte*>(file->bytes().data()), file->bytes().size(), MADV_HUGEPAGE);
  }
  try {
    return load(Source{file, file->bytes(), file->mapping()});
  } catch (const Error& error) {
    throw Error(error.code(), "cannot load '{}': {}", path, error.what());
  }
}

Source CopyOf(std::span<const std::byte> file) {
  const std::shared_ptr<std::byte> storage = SharedHostMemory(file.size());
  std::memcpy(storage.get(), file.data(), file.size());
  return {storage, {storage.get(), file.size()}};
}

bool IsFixedDefault(const fb::Plan& plan, std::string_view name) {
  if (plan.defaults() == nullptr) return false;
  const auto& fixed = OrEmpty(plan.defaults()->fixed());
  return std::any_of(fixed.begin(), fixed.end(),
                     [&](const flatbuffers::String* each) { return each->string_view() == name; });
}

}  // namespace

struct Model::Loaded {
  std::shared_ptr<const LoadedPlan> plan;
  IdleCache<Executor> idle{IdleSessionSlots(), kIdleSessionLifetime};
};

Model::Model(const std::string& path, const ModelOptions& options)
    : Model(LoadFile(path, [&](const Source& file) { return file.Load(file.bytes, options); })) {}

Model Model::FromMemory(std::span<const std::byte> file, const ModelOptions& options) {
  SplitOm(file);  // A foreign file is refused before it is copied.
  const Source copy = CopyOf(file);
  return Model(copy.Load(copy.bytes, options));
}

std::vector<Model> Model::FromBundle(const std::string& path, const ModelOptions& options) {
  return LoadFile(path, [&](const Source& file) {
    std::vector<Model> models;
    for (const auto om : SplitBundle(file.bytes)) models.push_back(Model(file.Load(om, options)));
    return models;
  });
}

std::vector<Model> Model::FromBundle(std::span<const std::byte> file, const ModelOptions& options) {
  std::vector<Model> models;
  for (const auto om : SplitBundle(file)) models.push_back(FromMemory(om, options));
  return models;
}

Model Model::FromPlan(std::span<const std::byte> plan, std::span<const std::byte> weights,
                      const ModelOptions& options) {
  return Model(std::make_shared<LoadedPlan>(nullptr, std::span<const std::byte>(),
                                            OmSections{plan, weights}, options));
}

Model::Model(std::shared_ptr<const LoadedPlan> plan) : loaded_(new Loaded{std::move(plan)}) {}
Model::Model(Model&& other) noexcept : loaded_(std::exchange(other.loaded_, nullptr)) {}

Model& Model::operator=(Model&& other) noexcept {
  delete std::exchange(loaded_, std::exchange(other.loaded_, nullptr));
  return *this;
}

Model::~Model() {
  if (!IsExiting()) delete loaded_;
}

const std::vector<TensorInfo>& Model::inputs() const { return loaded_->plan->signature().inputs(); }
const std::vector<TensorInfo>& Model::optional_inputs() const {
  return loaded_->plan->signature().optional_inputs();
}
const std::vector<TensorInfo>& Model::outputs() const {
  return loaded_->plan->signature().outputs();
}
const std::vector<TensorInfo>& Model::states() const { return loaded_->plan->signature().states(); }
int Model::threads() const { return loaded_->plan->options().threads; }
const std::string& Model::device() const { return loaded_->plan->options().device; }
Metadata Model::metadata() const { return ReadMetadata(plan()); }
const fb::Plan& Model::plan() const { return loaded_->plan->plan(); }
uint32_t Model::format_version() const { return loaded_->plan->format_version(); }

size_t Model::InputIndex(std::string_view name) const {
  const auto found = std::ranges::find(inputs(), name, &TensorInfo::name);
  if (found != inputs().end()) return found - inputs().begin();
  const auto optional = std::ranges::find(optional_inputs(), name, &TensorInfo::name);
  if (optional != optional_inputs().end())
    return inputs().size() + (optional - optional_inputs().begin());
  if (IsFixedDefault(plan(), name)) {
    throw Error(Code::kInvalidInput,
                "input '{}' was compiled as a constant, with its default; leave it out, or name it "
                "in atc's --input_shape",
                name);
  }
  if (std::ranges::count(states(), name, &TensorInfo::name) > 0) {
    throw Error(Code::kInvalidInput, "'{}' is state, which the session keeps; feed only {}", name,
                loaded_->plan->signature().InputsText());
  }
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs()) names.push_back(input.name);
  for (const TensorInfo& input : optional_inputs()) names.push_back(input.name);
  throw Error(Code::kInvalidInput, "the model has no input '{}'; expected {}{}", name,
              names.empty() ? "no inputs" : loaded_->plan->signature().InputsText(),
              Suggestion(name, names));
}

Session Model::OpenSession() const { return Session(loaded_->plan); }

std::vector<Tensor> Model::Run(std::span<const TensorView> inputs,
                               std::vector<StepRecord>* profile) const {
  TensorAllocator allocator(*loaded_->plan, CpuDevice());
  Run(inputs, allocator, profile);
  return allocator.TakeTensors();
}

std::vector<Tensor> Model::RunOnDevice(std::span<const TensorView> inputs) const {
  TensorAllocator allocator(*loaded_->plan, loaded_->plan->device());
  Run(inputs, allocator);
  return allocator.TakeTensors();
}

void Model::Run(std::span<const TensorView> inputs, OutputAllocator& outputs,
                std::vector<StepRecord>* profile) const {
  auto& [plan, idle] = *loaded_;
  const Runtime::Caller caller(plan->threads());
  IdleCache<Executor>::Loan loan(idle, caller.index());
  plan->Run(loan.object, inputs, outputs, profile);
}

std::vector<std::optional<std::vector<int64_t>>> Model::OutputDims(
    std::span<const TensorView> inputs) const {
  auto& [plan, idle] = *loaded_;
  const Runtime::Caller caller(plan->threads());
  IdleCache<Executor>::Loan loan(idle, caller.index());
  return plan->FindOutputDims(loan.object, inputs);
}

}  // namespace rt2
