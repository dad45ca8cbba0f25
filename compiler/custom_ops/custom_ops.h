// Keeps custom ops in the OperatorFactory for as long as one compile lasts.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/custom_ops/custom_op.h"
#include "compiler/lowering/core/options.h"
#include "compiler/onnx/import/import.h"

namespace ge {

class RegisteredOps;

// Loading is a transaction: everything is read and checked before anything is registered. Compiles
// on several threads may load the same op, which stays until the last of them ends. Each thread's
// nodes are answered by its own compile, so this must be destroyed on the thread that made it.
class CustomOps final : public NodeImporter {
 public:
  // `registrations` are those of `plugins`. The host must outlive this.
  CustomOps(PluginHost& host, std::vector<Plugin> plugins,
            const std::vector<Registrations>& registrations, CustomOpOptions options);
  CustomOps(const CustomOps&) = delete;
  CustomOps& operator=(const CustomOps&) = delete;
  ~CustomOps() override;

  // Those of the compile that this thread is in; none outside one.
  static std::vector<Plugin> CurrentPlugins();

  // All that a plug-in can learn about these ops without asking another: their prototypes, and the
  // code of the native ones.
  std::string Signature() const;

  bool Claims(const std::string& domain, int64_t opset, const std::string& type) override;
  std::vector<Value*> Import(const ForeignNode& node, Graph& graph) override;
  // For when the model's inputs have their final sizes. An infer_meta that cannot be traced will be
  // tabulated over the gears, and the bare numbers in what ONNX plug-ins built get their types.
  void FinishImport(Graph& model, const std::optional<Gears>& gears);

 private:
  friend class RegisteredOps;

  void NoteGears(const Graph& model, const Gears& gears);

  std::vector<Plugin> plugins_;
  std::shared_ptr<RegisteredOps> ops_;
  const CustomOps* outer_;
  bool decomposed_ = false;
};

// Registers the ops of a Python program that is no plug-in, in place of its earlier ones, so that
// it can build graphs of them before any compile. Throws Error(kInvalidArgument) for a taken name.
void PublishProgramOps(std::string_view registrations);

}  // namespace ge
