#include "runtime_rt2/custom/custom_steps.h"

#include <dlfcn.h>

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime_rt2/api/model_options.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/process.h"
#include "runtime_rt2/custom/op_library.h"
#include "runtime_rt2/custom/python_provider.h"
#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/format/plan_steps.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/format/weight_table.h"

namespace rt2 {
namespace {

void RequireConsent(const std::vector<const fb::Step*>& steps, const ModelOptions& options) {
  std::set<std::string> native;
  std::set<std::string> python;
  for (const fb::Step* step : steps) {
    const fb::Custom& custom = *step->op_as_Custom();
    (custom.python() != nullptr ? python : native).insert(custom.op_type()->str());
  }
  if (!native.empty() && !options.allow_embedded_code) {
    throw Error(Code::kInvalidArgument,
                "the model holds native code for {}, which loading it would run. If you trust the "
                "file, pass --allow_embedded_code to omrun, or set allow_embedded_code in the API",
                Join(native));
  }
  if (!python.empty() && !options.allow_python_runtime) {
    throw Error(Code::kInvalidArgument,
                "the model calls Python for {}. To allow that, pass --allow_python_runtime to "
                "omrun, or set allow_python_runtime in the API, and name the ops' files in "
                "ASCEND_CUSTOM_OPP_PATH",
                Join(python));
  }
}

std::span<const std::byte> LibraryOf(const fb::Step& step, const fb::Plan& plan,
                                     std::span<const std::byte> weights) {
  constexpr std::string_view kRule = "a native op's library among the weights";
  const auto& inputs = OrEmpty(step.inputs());
  Require(inputs.size() > 0, kRule);
  const fb::View& view = *inputs[inputs.size() - 1];
  Require(view.dtype() == static_cast<uint8_t>(DataType::kUint8) &&
              OrEmpty(view.dims()).size() == 1 && WeightOf(plan, view) != nullptr,
          kRule);
  weights = WeightIn(weights, *WeightOf(plan, view));
  for (const uint32_t skipped : {view.base(), view.offset()}) {
    const auto count = static_cast<uint64_t>(plan.registers()->Get(skipped));
    Require(count <= weights.size(), kRule);
    weights = weights.subspan(count);
  }
  const auto size = static_cast<uint64_t>(plan.registers()->Get(view.dims()->Get(0)));
  Require(size <= weights.size(), kRule);
  return weights.first(size);
}

// It is never closed, as the Python that it starts cannot start twice.
void* OpenProvider() {
  const std::string path = LibraryFolder() + "/libge_compiler.so";
  if (void* provider = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)) return provider;
  throw Error(Code::kNoPython, "this needs all of omkit, not only its runtime: {}", dlerror());
}

std::shared_ptr<const OmkitOp> OpenPythonOp(const char* description) {
  static void* const provider = OpenProvider();
  auto* open = reinterpret_cast<decltype(&omkit_open_python_op_v1)>(
      dlsym(provider, "omkit_open_python_op_v1"));
  auto* close = reinterpret_cast<decltype(&omkit_close_python_op_v1)>(
      dlsym(provider, "omkit_close_python_op_v1"));
  if (open == nullptr || close == nullptr) {
    throw Error(Code::kNoPython, "libge_compiler is of another version than librt2");
  }
  const OmkitOp* op = nullptr;
  if (const char* failure = open(description, &op)) throw Error(Code::kPluginFailed, "{}", failure);
  return {op, close};
}

using Libraries = std::map<const std::byte*, std::shared_ptr<const OpLibrary>>;

std::shared_ptr<const OmkitOp> OpenNativeOp(std::string_view type, std::span<const std::byte> file,
                                            Libraries& libraries) {
  std::shared_ptr<const OpLibrary>& library = libraries[file.data()];
  if (library == nullptr) library = std::make_shared<const OpLibrary>(file);
  const OmkitOp* op = library->Find(type);
  Require(op != nullptr, "a native op that its library has");
  return {library, op};
}

}  // namespace

CustomSteps::CustomSteps(const fb::Plan& plan, std::span<const std::byte> weights,
                         const ModelOptions& options) {
  const std::vector<const fb::Step*> steps = FindSteps(plan, fb::Op::Custom);
  RequireConsent(steps, options);
  Libraries libraries;
  for (const fb::Step* step : steps) {
    const fb::Custom& custom = *step->op_as_Custom();
    const std::string_view type = custom.op_type()->string_view();
    try {
      ops_[&custom] = custom.python() != nullptr
                          ? OpenPythonOp(custom.python()->c_str())
                          : OpenNativeOp(type, LibraryOf(*step, plan, weights), libraries);
    } catch (const Error& error) {
      throw Error(error.code(), "cannot load the custom op '{}': {}", type, error.what());
    }
  }
}

std::unique_ptr<Kernel> CustomSteps::MakeKernel(const fb::Custom& step) const {
  return MakeCustomKernel(step, *ops_.at(&step));
}

}  // namespace rt2
