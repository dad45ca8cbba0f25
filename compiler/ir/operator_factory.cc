#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "compiler/ir/op_def.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

const BuiltinOps* builtin_files = nullptr;

struct Registry {
  Registry() {
    for (const BuiltinOps* file = builtin_files; file != nullptr; file = file->next) {
      for (OpDef& def : file->define()) Add(std::make_shared<const OpDef>(std::move(def)));
    }
  }

  void Add(std::shared_ptr<const OpDef>&& def) {
    const std::string_view name = def->name;
    if (!defs.try_emplace(name, std::move(def)).second) {
      throw Error(Code::kInvalidArgument, "there is already an op named '{}'; choose another name",
                  name);
    }
  }

  std::mutex mutex;
  std::unordered_map<std::string_view, std::shared_ptr<const OpDef>> defs;  // Each holds its key.
};

// Never destroyed: custom ops may unregister while the process exits.
Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

}  // namespace

BuiltinOps::BuiltinOps(std::vector<OpDef> (*define)()) noexcept
    : define(define), next(std::exchange(builtin_files, this)) {}

std::shared_ptr<const OpDef> OperatorFactory::Find(std::string_view name) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  const auto found = registry.defs.find(name);
  return found != registry.defs.end() ? found->second : nullptr;
}

std::shared_ptr<const OpDef> OperatorFactory::Get(std::string_view name) {
  if (auto def = Find(name)) return def;
  std::vector<std::string> names;
  for (const auto& def : All()) {
    if (!def->internal) names.push_back(def->name);
  }
  throw Error(Code::kUnsupported, "there is no op named '{}'{}", name,
              rt2::Suggestion(name, names));
}

std::vector<std::shared_ptr<const OpDef>> OperatorFactory::All() {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  std::vector<std::shared_ptr<const OpDef>> all;
  for (const auto& [name, def] : registry.defs) all.push_back(def);
  std::ranges::sort(all, {}, &OpDef::name);
  return all;
}

void OperatorFactory::Register(std::shared_ptr<const OpDef> def) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  registry.Add(std::move(def));
}

void OperatorFactory::Unregister(std::string_view name) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  registry.defs.erase(name);
}

}  // namespace ge
