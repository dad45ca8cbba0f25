#include "compiler/custom_ops/op_set.h"

#include <algorithm>
#include <utility>

#include "compiler/custom_ops/native.h"
#include "compiler/custom_ops/wire.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Kind = PythonPart::Kind;

[[noreturn]] void RefuseSecond(std::string_view what, const std::string& op_type,
                               const std::string& first, const std::string& second) {
  throw Error(Code::kPluginFailed, "the op '{}' has two {}, in {} and in {}; keep one of them",
              op_type, what, first, second);
}

// A program may import a file that is also on its plug-in path.
bool IsRepeat(const PythonPart& first, const PythonPart& second) {
  return first.where == second.where && (first.plugin.path.empty() || second.plugin.path.empty());
}

}  // namespace

bool PythonPart::Has(std::string_view method) const {
  return std::ranges::count(methods, method) > 0;
}

OpSet::OpSet(std::span<const PythonPart> parts, CustomOpOptions options)
    : options_(std::move(options)) {
  std::vector<NativePart> natives;
  for (const std::string& path : options_.libraries) {
    for (NativePart& part : LoadOpLibrary(path)) {
      const auto same = [&](const NativePart& other) {
        return std::string_view(other.table->type) == part.table->type && other.file == part.file;
      };
      if (std::ranges::none_of(natives, same)) natives.push_back(std::move(part));
    }
  }
  for (const NativePart& part : natives) AddNativePrototype(part);
  for (const PythonPart& part : parts) {
    if (part.kind != Kind::kPrototype) continue;
    AddPrototype({.prototype = part.prototype, .where = part.where, .infer_meta = part});
  }
  for (const NativePart& part : natives) AddNative(part);
  for (const PythonPart& part : parts) {
    if (part.kind == Kind::kBody || part.kind == Kind::kImplementation) AddImplementation(part);
    if (part.kind == Kind::kOnnxPlugin) AddOnnxPlugin(part);
  }
}

const CustomOp* OpSet::Find(std::string_view op_type) const {
  const auto found = ops_.find(op_type);
  return found != ops_.end() ? &found->second : nullptr;
}

const PythonPart* OpSet::FindOnnxPlugin(std::string_view domain, int64_t opset,
                                        std::string_view type) const {
  if (onnx_plugins_.empty()) return nullptr;
  const std::string claim = rt2::Text("{}::{}", domain, type);
  const auto found = std::ranges::find_if(onnx_plugins_, [&](const PythonPart& part) {
    return part.op_type == claim && std::ranges::count(part.opsets, opset) > 0;
  });
  return found != onnx_plugins_.end() ? &*found : nullptr;
}

void OpSet::AddPrototype(CustomOp op) {
  const std::string op_type = op.prototype.op_type;
  op.options = &options_;
  if (const CustomOp* first = Find(op_type)) {
    const bool repeated = first->infer_meta && op.infer_meta &&
                          SamePrototype(first->prototype, op.prototype) &&
                          IsRepeat(*first->infer_meta, *op.infer_meta);
    if (!repeated) RefuseSecond("prototypes", op_type, first->where, op.where);
    return;
  }
  ops_.emplace(op_type, std::move(op));
}

void OpSet::AddNativePrototype(const NativePart& part) {
  std::optional<Prototype> prototype;
  try {
    prototype = NativePrototype(*part.table);
  } catch (const Error& error) {
    throw Error(error.code(), "the op '{}' in {}: {}", part.table->type, part.where, error.what());
  }
  if (prototype) AddPrototype({.prototype = *std::move(prototype), .where = part.where});
}

CustomOp& OpSet::OpFor(const std::string& op_type, const std::string& where) {
  if (const auto found = ops_.find(op_type); found != ops_.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [name, op] : ops_) names.push_back(name);
  throw Error(Code::kPluginFailed,
              "{} implements '{}', which has no custom prototype; declare one with @register_op "
              "or in an --op_library{}",
              where, op_type, rt2::Suggestion(op_type, names));
}

void OpSet::AddNative(const NativePart& part) {
  CustomOp& op = OpFor(part.table->type, part.where);
  if (op.native) RefuseSecond("libraries", part.table->type, op.native->where, part.where);
  op.native = part;
}

void OpSet::AddImplementation(const PythonPart& part) {
  CustomOp& op = OpFor(part.op_type, part.where);
  const bool is_body = part.kind == Kind::kBody;
  std::optional<PythonPart>& slot = is_body ? op.body : op.implementation;
  if (slot && IsRepeat(*slot, part)) return;
  if (slot)
    RefuseSecond(is_body ? "bodies" : "implementations", part.op_type, slot->where, part.where);
  // Within one plug-in, the decorators have compared them.
  if (!op.infer_meta || op.infer_meta->plugin.path != part.plugin.path) {
    CheckSignature(part, op.prototype);
  }
  slot = part;
}

void OpSet::AddOnnxPlugin(const PythonPart& part) {
  if (!part.Has("decompose") && Find(part.target) == nullptr) {
    const std::shared_ptr<const OpDef> def = OperatorFactory::Find(part.target);
    if (def == nullptr || def->internal || def->custom != nullptr) {
      throw Error(Code::kPluginFailed,
                  "the ONNX plug-in in {} has the target '{}', which is no registered op; register "
                  "it, or give the plug-in a decompose callback",
                  part.where, part.target);
    }
  }
  for (const PythonPart& other : onnx_plugins_) {
    if (other.op_type == part.op_type && !IsRepeat(other, part) &&
        std::ranges::find_first_of(other.opsets, part.opsets) != other.opsets.end()) {
      RefuseSecond("ONNX plug-ins for one opset", part.op_type, other.where, part.where);
    }
  }
  onnx_plugins_.push_back(part);
}

}  // namespace ge
