// The options of a compile. One table describes them to atc's command line and to the option maps
// of the C++ and Python APIs.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/options.h"
#include "compiler/budget/options.h"
#include "compiler/console/console.h"
#include "compiler/lowering/core/options.h"
#include "compiler/model_io/io_options.h"
#include "compiler/passes/pass_options.h"
#include "compiler/targets/options.h"
#include "runtime_rt2/base/file_roles.h"

namespace ge {

struct CompileOptions {
  IoOptions io;
  PassOptions passes;
  cache::Flags cache;
  TargetOptions target;
  BudgetOptions budget;
  std::string py_pass_path;
  std::string py_op_path;
  std::vector<std::string> pass_libraries;
  std::vector<std::string> op_libraries;
  bool allow_python_runtime = false;
  std::string soc_version;
  std::string precision_mode;  // As given, for the note; empty keeps the model's precision.
  Precision precision = Precision::kOrigin;
  std::pair<std::string, std::string> precision_flag;  // The name and value of the last given.
  std::string keep_dtype;
  std::string export_onnx;
  LogLevel log = LogLevel::kNull;
  std::map<std::string, std::string> ascend_flags;  // See ascend_flags.h.
  rt2::FileRoles files;                             // What the caller reads and writes besides.
};

struct OptionDef {
  enum class Takes : uint8_t { kValue, kValues, kOptionalValue };

  std::string_view name;    // atc's flag, without the dashes.
  std::string_view ge_key;  // GE's name for it in an option map, where that differs.
  std::string_view group;   // Empty for one that --help leaves out.
  std::string_view help;
  Takes takes;
  std::function<void(CompileOptions&, const std::string& value)> set;
};

std::span<const OptionDef> OptionDefs();

// `key` is a flag's name, GE's key, or target_option.KEY, as a map cannot repeat a flag. Any other
// key with a dot in it is one that passes can read.
// Throws Error(kInvalidArgument) naming the option.
void SetOption(CompileOptions& options, std::string_view key, const std::string& value);
void SetOptions(CompileOptions& options, const std::map<std::string, std::string>& values);

}  // namespace ge
