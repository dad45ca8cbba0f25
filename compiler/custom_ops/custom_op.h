// A custom op as one compile sees it: its prototype, and who answers for each of its parts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/plugins/plugin_host.h"
#include "runtime_rt2/custom/op_library.h"

namespace ge {

struct Prototype {
  std::string op_type;
  std::vector<PortDef> inputs;
  std::vector<PortDef> outputs;
  std::vector<AttrDef> attrs;
  std::vector<std::pair<size_t, size_t>> aliases;  // An output port and the input it overwrites.
};

// One use of a Python decorator.
struct PythonPart {
  enum class Kind : uint8_t { kPrototype, kBody, kImplementation, kOnnxPlugin };

  Kind kind;
  PluginHost* host;
  Plugin plugin;
  std::string op_type;  // For an ONNX plug-in, "domain::type".
  std::string where;    // Such as "ops.py:12".

  Prototype prototype;
  std::string doc;
  // Of an implementation class, with "device" for an `execute` that is not the host's; or the
  // callbacks of an ONNX plug-in.
  std::vector<std::string> methods;
  Ints opsets;
  std::string target;

  bool Has(std::string_view method) const;
};

struct NativePart {
  std::string where;  // The library's file name.
  Tensor file;
  std::shared_ptr<const rt2::OpLibrary> library;
  const OmkitOp* table;
};

struct CustomOpOptions {
  std::vector<std::string> libraries;
  bool allow_python_runtime = false;
  std::string soc_version;
  // For each symbol that gears restrict, its size in each gear.
  std::map<std::string, Ints> gears;
};

struct CustomOp {
  Prototype prototype;
  std::string where;                     // Of the prototype.
  std::optional<PythonPart> infer_meta;  // Without it, the prototype is native.
  std::optional<PythonPart> body;
  std::optional<PythonPart> implementation;
  std::optional<NativePart> native;
  const CustomOpOptions* options;
};

}  // namespace ge
