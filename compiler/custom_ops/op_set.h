#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/custom_ops/custom_op.h"

namespace ge {

// Pairs prototypes with their implementations, and checks that they fit. It changes no registry.
class OpSet {
 public:
  // Throws Error(kPluginFailed), naming the places in conflict.
  OpSet(std::span<const PythonPart> parts, CustomOpOptions options);
  OpSet(const OpSet&) = delete;
  OpSet& operator=(const OpSet&) = delete;

  const std::map<std::string, CustomOp, std::less<>>& ops() const { return ops_; }
  const CustomOp* Find(std::string_view op_type) const;
  // The plug-in that claims such nodes, or null.
  const PythonPart* FindOnnxPlugin(std::string_view domain, int64_t opset,
                                   std::string_view type) const;
  CustomOpOptions& options() { return options_; }

 private:
  void AddPrototype(CustomOp op);
  void AddNativePrototype(const NativePart& part);
  void AddNative(const NativePart& part);
  void AddImplementation(const PythonPart& part);
  void AddOnnxPlugin(const PythonPart& part);
  CustomOp& OpFor(const std::string& op_type, const std::string& where);

  CustomOpOptions options_;
  std::map<std::string, CustomOp, std::less<>> ops_;
  std::vector<PythonPart> onnx_plugins_;
};

}  // namespace ge
