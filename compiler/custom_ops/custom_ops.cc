#include "compiler/custom_ops/custom_ops.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "cache/base/digest.h"
#include "compiler/custom_ops/expansion.h"
#include "compiler/custom_ops/onnx_nodes.h"
#include "compiler/custom_ops/op_set.h"
#include "compiler/custom_ops/wire.h"
#include "compiler/ir/text_form.h"
#include "compiler/passes/replace.h"
#include "compiler/plugins/live_host.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

// Never destroyed, since a Python program may end a compile while the process exits.
struct Registry {
  static Registry& Get() {
    static Registry& registry = *new Registry;
    return registry;
  }

  std::recursive_mutex mutex;
  std::map<std::string, int> users;
  std::unique_ptr<PluginHost> program_host = NewLiveHost();
  std::shared_ptr<RegisteredOps> program_ops;
};

thread_local const CustomOps* current_compile = nullptr;

bool HasSideEffects(const CustomOp& op) {
  return !op.prototype.aliases.empty() || op.prototype.outputs.empty() ||
         (op.implementation && op.implementation->Has("execute"));
}

void RequireAvailable(const CustomOp& op) {
  const std::string& name = op.prototype.op_type;
  const std::shared_ptr<const OpDef> def = OperatorFactory::Find(name);
  if (def == nullptr) return;
  const auto* registered = static_cast<const Prototype*>(def->custom.get());
  if (registered != nullptr && SamePrototype(*registered, op.prototype)) return;
  throw Error(Code::kInvalidArgument,
              "{} declares the op '{}', but {} has that name; choose another", op.where, name,
              registered != nullptr ? "another custom op" : "a built-in op");
}

}  // namespace

// An OpSet whose prototypes are in the OperatorFactory.
class RegisteredOps {
 public:
  RegisteredOps(std::span<const PythonPart> parts, CustomOpOptions options)
      : set_(parts, std::move(options)) {
    Registry& registry = Registry::Get();
    const std::scoped_lock lock(registry.mutex);
    for (const auto& [name, op] : set_.ops()) RequireAvailable(op);
    for (const auto& [name, op] : set_.ops()) {
      ++registry.users[name];
      const std::shared_ptr<const OpDef> def = OperatorFactory::Find(name);
      if (def != nullptr && (def->has_side_effects || !HasSideEffects(op))) continue;
      OperatorFactory::Unregister(name);
      OperatorFactory::Register(Define(op));
    }
  }
  RegisteredOps(const RegisteredOps&) = delete;
  RegisteredOps& operator=(const RegisteredOps&) = delete;

  ~RegisteredOps() {
    Registry& registry = Registry::Get();
    const std::scoped_lock lock(registry.mutex);
    for (const auto& [name, op] : set_.ops()) {
      if (--registry.users[name] == 0) OperatorFactory::Unregister(name);
    }
  }

  OpSet& set() { return set_; }

 private:
  // A definition outlives compiles, so it finds its op anew at each call.
  static std::shared_ptr<const CustomOp> Resolve(const OpCall& call) {
    Registry& registry = Registry::Get();
    const std::scoped_lock lock(registry.mutex);
    const std::shared_ptr<RegisteredOps>& ops =
        current_compile != nullptr ? current_compile->ops_ : registry.program_ops;
    const CustomOp* op = ops != nullptr ? ops->set_.Find(call.node().type()) : nullptr;
    const auto* prototype = static_cast<const Prototype*>(call.node().def().custom.get());
    if (op == nullptr || !SamePrototype(op->prototype, *prototype)) {
      call.Fail(Code::kPluginFailed, "its op is no longer loaded; name it in --py_op_path");
    }
    return {ops, op};
  }

  static std::shared_ptr<const OpDef> Define(const CustomOp& op) {
    return std::make_shared<const OpDef>(
        OpDef{.name = op.prototype.op_type,
              .doc = op.infer_meta ? op.infer_meta->doc : "",
              .inputs = op.prototype.inputs,
              .outputs = op.prototype.outputs,
              .attrs = op.prototype.attrs,
              .has_side_effects = HasSideEffects(op),
              .infer = [](Inference& call) { InferCustomOp(call, *Resolve(call)); },
              .expand = [](Expansion& call) { return ExpandCustomOp(call, *Resolve(call)); },
              .custom = std::make_shared<const Prototype>(op.prototype)});
  }

  OpSet set_;
};

CustomOps::CustomOps(PluginHost& host, std::vector<Plugin> plugins,
                     const std::vector<Registrations>& registrations, CustomOpOptions options)
    : plugins_(std::move(plugins)), outer_(current_compile) {
  std::vector<PythonPart> parts;
  for (size_t i = 0; i < plugins_.size(); ++i) {
    for (PythonPart& part : ReadRegistrations(host, plugins_[i], registrations.at(i).ops)) {
      parts.push_back(std::move(part));
    }
  }
  ops_ = std::make_shared<RegisteredOps>(parts, std::move(options));
  current_compile = this;
}

CustomOps::~CustomOps() { current_compile = outer_; }

std::string CustomOps::Signature() const {
  cache::Hasher hasher;
  for (const auto& [name, op] : ops_->set().ops()) {
    hasher.Add(name).Add(HasSideEffects(op));
    for (const auto* ports : {&op.prototype.inputs, &op.prototype.outputs}) {
      hasher.Add(ports->size());
      for (const PortDef& port : *ports) hasher.Add(port.name).Add(static_cast<int>(port.arity));
    }
    for (const AttrDef& attr : op.prototype.attrs) {
      hasher.Add(attr.name).Add(Name(attr.type));
      hasher.Add(attr.default_value ? ToText(*attr.default_value) : "");
    }
    if (op.native) {
      const std::span<const std::byte> code = op.native->file.bytes();
      hasher.Add(cache::Sha256({reinterpret_cast<const char*>(code.data()), code.size()}));
    }
  }
  return hasher.Finish().Hex();
}

std::vector<Plugin> CustomOps::CurrentPlugins() {
  return current_compile != nullptr ? current_compile->plugins_ : std::vector<Plugin>();
}

void CustomOps::NoteGears(const Graph& model, const Gears& gears) {
  const std::vector<Node*> inputs = model.InputNodes();
  for (const Gears::Slot& slot : gears.slots) {
    const Expr size = inputs.at(slot.input)->output()->dims().at(slot.axis);
    if (size.is_constant()) continue;
    Ints column;
    for (const Ints& gear : gears.values) column.push_back(gear[slot.column]);
    ops_->set().options().gears[size.symbol_name()] = std::move(column);
  }
}

bool CustomOps::Claims(const std::string& domain, int64_t opset, const std::string& type) {
  const OpSet& set = ops_->set();
  return set.Find(type) != nullptr || set.FindOnnxPlugin(domain, opset, type) != nullptr;
}

std::vector<Value*> CustomOps::Import(const ForeignNode& node, Graph& graph) {
  const PythonPart* plugin = ops_->set().FindOnnxPlugin(node.domain, node.opset, node.type);
  decomposed_ |= plugin != nullptr && plugin->Has("decompose");
  return ImportCustomNode(node, plugin, graph);
}

void CustomOps::FinishImport(Graph& model, const std::optional<Gears>& gears) {
  if (gears) NoteGears(model, *gears);
  if (!decomposed_) return;
  for (Graph* graph : WithSubgraphs(model)) ResolveUntypedConsts(*graph);
}

void PublishProgramOps(std::string_view registrations) {
  Registry& registry = Registry::Get();
  const std::vector<PythonPart> all =
      ReadRegistrations(*registry.program_host, {Plugin::Kind::kOps, ""}, registrations);
  // The others may be waiting for a prototype that only a compile will load.
  std::vector<PythonPart> parts;
  std::ranges::copy_if(all, std::back_inserter(parts), [&](const PythonPart& part) {
    return std::ranges::any_of(all, [&](const PythonPart& other) {
      return other.kind == PythonPart::Kind::kPrototype && other.op_type == part.op_type;
    });
  });
  auto ops = std::make_shared<RegisteredOps>(parts, CustomOpOptions());
  const std::scoped_lock lock(registry.mutex);
  registry.program_ops = std::move(ops);
}

}  // namespace ge
