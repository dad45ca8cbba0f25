// Loading and unloading, of models and of bundles.
#include "runtime_rt2/acl/loaded_model.h"

#include <map>
#include <span>
#include <utility>

#include "runtime_rt2/acl/context.h"
#include "runtime_rt2/format/container.h"

namespace rt2::acl {
namespace {

// An unchanged program cannot pass options, so its consent comes from its environment.
ModelOptions Options() {
  return {.allow_embedded_code = Environment("RT2_ALLOW_EMBEDDED_CODE") == "1",
          .allow_python_runtime = Environment("RT2_ALLOW_PYTHON_RUNTIME") == "1"};
}

std::span<const std::byte> BytesOf(const void* model, size_t size) {
  return {static_cast<const std::byte*>(NotNull(model, "model")), size};
}

// These two are never destroyed, like the tables of handles.
std::map<uint32_t, std::shared_ptr<const LoadedModel>>& Models() {
  static auto& models = *new std::map<uint32_t, std::shared_ptr<const LoadedModel>>();
  return models;
}

std::map<uint32_t, std::vector<uint32_t>>& Bundles() {
  static auto& bundles = *new std::map<uint32_t, std::vector<uint32_t>>();
  return bundles;
}

uint32_t last_id = 0;  // Of both, so that neither is taken for the other.

const std::vector<uint32_t>& ModelsOfBundle(uint32_t id) {
  const auto found = Bundles().find(id);
  if (found == Bundles().end())
    throw Refusal(ACL_ERROR_INVALID_PARAM, "no bundle with the id {} is loaded", id);
  return found->second;
}

std::shared_ptr<const LoadedModel> Present(Model model, bool is_in_bundle) {
  if (!model.states().empty()) {
    throw Error(Code::kUnsupported,
                "the model keeps state between runs, and ACL has no sessions; compile it without "
                "--state, or use rt2::Session");
  }
  std::shared_ptr<Description> description = Describe(model);
  return std::make_shared<const LoadedModel>(
      LoadedModel{std::move(model), std::move(description), is_in_bundle});
}

// The caller holds HandleMutex.
uint32_t Add(std::shared_ptr<const LoadedModel> loaded) {
  Models().emplace(++last_id, std::move(loaded));
  return last_id;
}

template <class Load>
aclError RegisterModel(uint32_t* id, const Load& load) {
  if (const aclError status = Locked(RequireContext); status != ACL_SUCCESS) return status;
  return Guarded([&] {
    NotNull(id, "modelId");
    std::shared_ptr<const LoadedModel> loaded = Present(load(), /*is_in_bundle=*/false);
    const std::lock_guard lock(HandleMutex());
    *id = Add(std::move(loaded));
  });
}

template <class Load>
aclError RegisterBundle(uint32_t* id, const Load& load) {
  if (const aclError status = Locked(RequireContext); status != ACL_SUCCESS) return status;
  return Guarded([&] {
    NotNull(id, "bundleId");
    std::vector<std::shared_ptr<const LoadedModel>> members;
    for (Model& model : load()) members.push_back(Present(std::move(model), /*is_in_bundle=*/true));
    const std::lock_guard lock(HandleMutex());
    *id = ++last_id;
    std::vector<uint32_t>& ids = Bundles()[*id];
    for (std::shared_ptr<const LoadedModel>& member : members)
      ids.push_back(Add(std::move(member)));
  });
}

void GiveTokenSizes(size_t* work, size_t* weights) {
  // Not 0, because programs pass these straight to aclrtMalloc.
  constexpr size_t kTokenBytes = 64;
  *NotNull(work, "workSize") = kTokenBytes;
  *NotNull(weights, "weightSize") = kTokenBytes;
}

}  // namespace

const std::shared_ptr<const LoadedModel>& ModelOf(uint32_t id) {
  const auto found = Models().find(id);
  if (found != Models().end()) return found->second;
  throw Refusal(ACL_ERROR_GE_EXEC_MODEL_ID_INVALID, "no model with the id {} is loaded{}", id,
                Bundles().contains(id) ? "; it is a bundle's, so call aclmdlBundleGetModelId" : "");
}

}  // namespace rt2::acl

using namespace rt2::acl;
using rt2::Model;

aclError aclmdlLoadFromFile(const char* modelPath, uint32_t* modelId) {
  return RegisterModel(modelId, [&] { return Model(NotNull(modelPath, "modelPath"), Options()); });
}

aclError aclmdlLoadFromMem(const void* model, size_t modelSize, uint32_t* modelId) {
  return RegisterModel(modelId,
                       [&] { return Model::FromMemory(BytesOf(model, modelSize), Options()); });
}

aclError aclmdlQuerySize(const char* fileName, size_t* workSize, size_t* weightSize) {
  return Guarded([&] {
    const Model readable(NotNull(fileName, "fileName"), Options());
    GiveTokenSizes(workSize, weightSize);
  });
}

aclError aclmdlQuerySizeFromMem(const void* model, size_t modelSize, size_t* workSize,
                                size_t* weightSize) {
  return Guarded([&] {
    rt2::SplitOm(BytesOf(model, modelSize));  // Loading would copy it all.
    GiveTokenSizes(workSize, weightSize);
  });
}

aclError aclmdlLoadFromFileWithMem(const char* modelPath, uint32_t* modelId, void* /*workPtr*/,
                                   size_t /*workSize*/, void* /*weightPtr*/,
                                   size_t /*weightSize*/) {
  return aclmdlLoadFromFile(modelPath, modelId);
}

aclError aclmdlLoadFromMemWithMem(const void* model, size_t modelSize, uint32_t* modelId,
                                  void* /*workPtr*/, size_t /*workSize*/, void* /*weightPtr*/,
                                  size_t /*weightSize*/) {
  return aclmdlLoadFromMem(model, modelSize, modelId);
}

aclError aclmdlUnload(uint32_t modelId) {
  std::shared_ptr<const LoadedModel> unloaded;  // Destroyed after the lock is released.
  return Locked([&] {
    if (ModelOf(modelId)->is_in_bundle) {
      throw Refusal(ACL_ERROR_INVALID_PARAM,
                    "model {} belongs to a bundle; unload that with aclmdlBundleUnload", modelId);
    }
    unloaded = std::move(Models().extract(modelId).mapped());
  });
}

aclError aclmdlBundleLoadFromFile(const char* modelPath, uint32_t* bundleId) {
  return RegisterBundle(
      bundleId, [&] { return Model::FromBundle(NotNull(modelPath, "modelPath"), Options()); });
}

aclError aclmdlBundleLoadFromMem(const void* model, size_t modelSize, uint32_t* bundleId) {
  return RegisterBundle(bundleId,
                        [&] { return Model::FromBundle(BytesOf(model, modelSize), Options()); });
}

aclError aclmdlBundleGetModelNum(uint32_t bundleId, size_t* modelNum) {
  return Locked([&] { *NotNull(modelNum, "modelNum") = ModelsOfBundle(bundleId).size(); });
}

aclError aclmdlBundleGetModelId(uint32_t bundleId, size_t index, uint32_t* modelId) {
  return Locked([&] { *NotNull(modelId, "modelId") = ItemAt(ModelsOfBundle(bundleId), index); });
}

aclError aclmdlBundleUnload(uint32_t bundleId) {
  std::vector<std::shared_ptr<const LoadedModel>> unloaded;  // As in aclmdlUnload.
  return Locked([&] {
    for (const uint32_t id : ModelsOfBundle(bundleId))
      unloaded.push_back(std::move(Models().extract(id).mapped()));
    Bundles().erase(bundleId);
  });
}
