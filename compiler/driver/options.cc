#include "compiler/driver/options.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <initializer_list>

#include "compiler/driver/ascend_flags.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/spelling.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Options = CompileOptions;
using Setter = std::function<void(Options&, const std::string&)>;
using Takes = OptionDef::Takes;

size_t OneOf(const std::string& value, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    throw Error(Code::kInvalidArgument, "it must be one of {}{}", rt2::Join(choices),
                rt2::Suggestion(value, choices));
  }
  return found - choices.begin();
}

void Store(std::string& field, const std::string& value) { field = value; }
void Store(std::vector<std::string>& field, const std::string& value) { field.push_back(value); }
void Store(std::optional<std::string>& field, const std::string& value) { field = value; }
void Store(bool& field, const std::string& value) {
  field = value.empty() || OneOf(value, {"0", "1", "false", "true"}) % 2 == 1;
}

constexpr Takes TakesFor(const std::string* /*field*/) { return Takes::kValue; }
constexpr Takes TakesFor(const std::vector<std::string>* /*field*/) { return Takes::kValues; }
constexpr Takes TakesFor(const void* /*field*/) { return Takes::kOptionalValue; }

// Collects the options of one heading of --help.
struct Group {
  std::string_view heading;
  std::vector<OptionDef>& defs;

  void Add(std::string_view name, std::string_view ge_key, std::string_view help, Setter set,
           Takes takes = Takes::kValue) const {
    defs.push_back({name, ge_key, heading, help, takes, std::move(set)});
  }
  template <class Field>
  void Add(std::string_view name, std::string_view ge_key, std::string_view help,
           Field Options::* field) const {
    Add(
        name, ge_key, help,
        [=](Options& options, const std::string& value) { Store(options.*field, value); },
        TakesFor(static_cast<Field*>(nullptr)));
  }
  template <class Part, class Field>
  void Add(std::string_view name, std::string_view ge_key, std::string_view help,
           Part Options::* part, Field Part::* field) const {
    Add(
        name, ge_key, help,
        [=](Options& options, const std::string& value) { Store(options.*part.*field, value); },
        TakesFor(static_cast<Field*>(nullptr)));
  }
};

void AddIoOptions(const Group& group) {
  constexpr auto kIo = &Options::io;
  group.Add("input_shape", "ge.inputShape", "Sizes by input, as a:1,3,224,224;b:-1,8~512", kIo,
            &IoOptions::input_shape);
  group.Add("input_shape_range", "", "The older form, as a:[1~8,3,-1]", kIo,
            &IoOptions::input_shape_range);
  group.Add("input_format", "", "NCHW, NHWC, NCDHW, NDHWC or ND; only AIPP depends on it", kIo,
            &IoOptions::input_format);
  group.Add("dynamic_batch_size", "ge.dynamicBatchSize",
            "The only batch sizes to accept, as 1,4,16", kIo, &IoOptions::dynamic_batch_size);
  group.Add("dynamic_image_size", "ge.dynamicImageSize",
            "The only image sizes to accept, as h,w;h,w", kIo, &IoOptions::dynamic_image_size);
  group.Add("dynamic_dims", "ge.dynamicDims", "The only values to accept for the -1s, as 1,32;2,64",
            kIo, &IoOptions::dynamic_dims);
  group.Add("out_nodes", "ge.outputNodeName", "Other outputs, as node:0;node2:1 or by tensor name",
            kIo, &IoOptions::out_nodes);
  group.Add("output_type", "ge.outputDatatype", "FP16, INT32 and so on, or node:0:FP16;...", kIo,
            &IoOptions::output_type);
  group.Add("input_fp16_nodes", "ge.INPUT_NODES_SET_FP16", "Inputs to take as float16, as a;b", kIo,
            &IoOptions::input_fp16_nodes);
  group.Add("insert_op_conf", "ge.insertOpFile", "A static AIPP file: image preprocessing", kIo,
            &IoOptions::insert_op_conf);
  group.Add("state", "", "What a session keeps between runs, as past.*:present.*;h_in:h_out", kIo,
            &IoOptions::state);
}

void StorePair(auto& values, const std::string& pair) {
  const size_t equals = pair.find('=');
  if (equals == std::string::npos || equals == 0)
    throw Error(Code::kInvalidArgument, "it must be KEY=VALUE");
  values[pair.substr(0, equals)] = pair.substr(equals + 1);
}

void SetPassOption(Options& options, const std::string& value) {
  StorePair(options.passes.values, value);
}

void SetTargetOption(Options& options, const std::string& value) {
  StorePair(options.target.values, value);
}

void SetCompileStat(Options& options, const std::string& value) {
  options.passes.export_compile_stat = static_cast<int>(OneOf(value, {"0", "1", "2"}));
}

double ParseTolerance(const std::string& value) {
  double tolerance = -1;
  const char* end = value.data() + value.size();
  if (std::from_chars(value.data(), end, tolerance).ptr != end || !std::isfinite(tolerance) ||
      tolerance < 0) {
    throw Error(Code::kInvalidArgument, "it must be a number that is not negative, such as 1e-3");
  }
  return tolerance;
}

void SetVerifyTolerance(Options& options, const std::string& value) {
  options.passes.verify_tolerance = ParseTolerance(value);
  if (!options.passes.verify) options.passes.verify.emplace();
}

void AddPassOptions(const Group& group) {
  constexpr auto kPasses = &Options::passes;
  group.Add("py_pass_path", "", "Python passes: files and folders, as A:B", &Options::py_pass_path);
  group.Add("py_op_path", "", "Python custom ops: files and folders, as A:B", &Options::py_op_path);
  group.Add("pass_library", "", "A shared library of C++ passes, or a folder of them",
            &Options::pass_libraries);
  group.Add("op_library", "", "A shared library of C or C++ ops, which the model will hold",
            &Options::op_libraries);
  group.Add("pass_option", "", "KEY=VALUE, for passes to read", SetPassOption, Takes::kValues);
  group.Add("fusion_switch_file", "ge.fusionSwitchFile", "A file that switches passes on and off",
            kPasses, &PassOptions::fusion_switch_file);
  group.Add("optimization_switch", "ge.optimizationSwitch", "The same, as P:on;Q:off", kPasses,
            &PassOptions::optimization_switch);
  group.Add("allow_python_runtime", "", "Let the model call Python when it runs",
            &Options::allow_python_runtime);
}

void AddInspectionOptions(const Group& group) {
  constexpr auto kPasses = &Options::passes;
  group.Add("verify", "", "Compare the OM with the model, on seeded inputs or =FILE.npz", kPasses,
            &PassOptions::verify);
  group.Add("verify_tolerance", "",
            "The largest relative error that --verify accepts, such as 1e-3", SetVerifyTolerance);
  group.Add("explain", "", "Tell where this pass, or a rewrite such as FuseAttention, did not fire",
            kPasses, &PassOptions::explain);
  group.Add("require_fusion", "", "PASS:N fails the build below N fusions", kPasses,
            &PassOptions::require_fusion);
  group.Add("report", "", "Write what each pass did to FILE.html or FILE.json", kPasses,
            &PassOptions::report);
  group.Add("export_compile_stat", "ge.exportCompileStat", "0 does not write fusion_result.json",
            SetCompileStat);
  group.Add("export_onnx", "", "Also write the graph after the passes as ONNX",
            &Options::export_onnx);
  group.Add("log", "", "debug, info, warning, error or null",
            [](Options& options, const std::string& value) {
              options.log = static_cast<LogLevel>(
                  OneOf(value, {"debug", "info", "warning", "error", "null"}));
            });
}

void AddCacheOptions(const Group& group) {
  using cache::Flags;
  constexpr auto kCache = &Options::cache;
  group.Add("cache_dir", "", "The local cache; by default $XDG_CACHE_HOME/atc", kCache,
            &Flags::cache_dir);
  group.Add("cache_mode", "", "on, off, readonly or refresh", kCache, &Flags::cache_mode);
  group.Add("cache_max_size", "", "The local cache's limit, such as 500M", kCache,
            &Flags::cache_max_size);
  group.Add("remote_cache", "", "A shared cache: http(s)://, s3:// or file://", kCache,
            &Flags::remote_cache);
  group.Add("remote_cache_mode", "", "readwrite or readonly", kCache, &Flags::remote_cache_mode);
  group.Add("cache_sign_key", "", "Sign entries with this private key", kCache,
            &Flags::cache_sign_key);
  group.Add("cache_trust_key", "", "Accept only entries signed for these public keys, as A:B",
            kCache, &Flags::cache_trust_key);
  group.Add("cache_receipt", "", "Write what the plug-ins read to this file, for ge.onnxruntime",
            kCache, &Flags::cache_receipt);
  group.Add("share_weights", "", "Let NPU parts and computed weights leave this machine", kCache,
            &Flags::share_weights);
}

// Nothing here computes in HiFloat8, so its modes keep the model's precision.
Precision PrecisionNamedBy(std::string_view mode) {
  if (mode.empty() || mode.ends_with("hif8")) return Precision::kOrigin;
  return mode.ends_with("bf16") || mode.ends_with("bfloat16") ? Precision::kBFloat16
                                                              : Precision::kFloat16;
}

// The first `exact` choices keep the model's precision; the others allow less.
Setter PrecisionFrom(std::string_view flag, std::vector<std::string> choices, size_t exact) {
  return [flag, choices = std::move(choices), exact](Options& options, const std::string& value) {
    options.precision_mode = OneOf(value, choices) < exact ? "" : value;
    options.precision = PrecisionNamedBy(options.precision_mode);
    options.precision_flag = {std::string(flag), value};
  };
}

void AddTargetOptions(const Group& group) {
  group.Add("target", "ge.target", "Compile for an NPU: qnn, ascend, or a vendor's NAME or FILE.py",
            &Options::target, &TargetOptions::name);
  group.Add("soc_version", "ge.socVersion", "The target's chip, such as SM8650; passes see it too",
            &Options::soc_version);
  group.Add("target_option", "", "KEY=VALUE, for the target", SetTargetOption, Takes::kValues);
  group.Add("require_npu", "", "Fail the build if anything is left on the CPU", &Options::target,
            &TargetOptions::require_npu);
  group.Add("precision_mode_v2", "ge.exec.precision_mode_v2",
            "origin (default), or a mode that allows less",
            PrecisionFrom("precision_mode_v2",
                          {"origin", "fp16", "cube_fp16in_fp32out", "mixed_float16",
                           "mixed_bfloat16", "mixed_hif8", "cube_hif8"},
                          1));
  group.Add(
      "precision_mode", "ge.exec.precision_mode", "The older form",
      PrecisionFrom("precision_mode",
                    {"must_keep_origin_dtype", "force_fp32", "force_fp16", "cube_fp16in_fp32out",
                     "allow_fp32_to_fp16", "allow_fp32_to_bf16", "allow_mix_precision",
                     "allow_mix_precision_fp16", "allow_mix_precision_bf16"},
                    2));
  group.Add("keep_dtype", "", "A file of nodes or OpType::TYPE that keep the model's precision",
            &Options::keep_dtype);
}

void AddBudgetOptions(const Group& group) {
  constexpr auto kBudget = &Options::budget;
  group.Add("max_error", "", "Narrow layers while outputs stay within this share of their range",
            [](Options& options, const std::string& value) {
              options.budget.max_error = ParseTolerance(value);
            });
  group.Add("samples", "", "Eight or more real inputs for it: a folder of .npz files, or A,B",
            kBudget, &BudgetOptions::samples);
  group.Add("error_measure", "", "Your own measure of error, as FILE.py:FUNCTION[:mean]", kBudget,
            &BudgetOptions::error_measure);
}

void AddAscendOptions(const Group& group) {
  for (const AscendFlag& flag : AscendFlags()) {
    group.Add(flag.name, "", "", [&flag](Options& options, const std::string& value) {
      SetAscendFlag(options, flag, value);
    });
  }
}

std::string Letters(std::string_view text) {
  std::string plain;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

// GE's keys for these are their names after ge. or ge.exec., in one style or another.
std::string_view AscendFlagFor(std::string_view key) {
  const std::string letters = Letters(key);
  for (const AscendFlag& flag : AscendFlags()) {
    // Every session names a device, which is no request to tune.
    if (flag.name == "device_id") continue;
    const std::string name = Letters(flag.name);
    if (letters == "ge" + name || letters == "geexec" + name) return flag.name;
  }
  return {};
}

// Passes may read any key with a dot, so one of ours in another case would be ignored unnoticed.
void RefuseMisspeltKey(std::string_view key) {
  for (const OptionDef& def : OptionDefs()) {
    if (def.ge_key.empty() || Letters(def.ge_key) != Letters(key)) continue;
    throw Error(Code::kInvalidArgument, "there is no option '{}'; did you mean '{}'?", key,
                def.ge_key);
  }
}

}  // namespace

std::span<const OptionDef> OptionDefs() {
  static const std::vector<OptionDef> kDefs = [] {
    std::vector<OptionDef> defs;
    AddIoOptions({"Inputs and outputs", defs});
    AddPassOptions({"Plug-ins", defs});
    AddInspectionOptions({"Seeing and proving", defs});
    AddCacheOptions({"Cache", defs});
    AddTargetOptions({"Target", defs});
    AddBudgetOptions({"Error budget", defs});
    AddAscendOptions({"", defs});
    return defs;
  }();
  return kDefs;
}

void SetOption(CompileOptions& options, std::string_view key, const std::string& value) {
  if (constexpr std::string_view kPrefix = "target_option."; key.starts_with(kPrefix))
    return SetOption(options, "target_option",
                     rt2::Text("{}={}", key.substr(kPrefix.size()), value));
  const std::span<const OptionDef> defs = OptionDefs();
  const auto def = std::ranges::find_if(defs, [&](const OptionDef& candidate) {
    return key == candidate.name || (!key.empty() && key == candidate.ge_key);
  });
  if (def == defs.end() && key.find('.') != std::string_view::npos) {
    RefuseMisspeltKey(key);
    if (const std::string_view flag = AscendFlagFor(key); !flag.empty())
      SetOption(options, flag, value);
    options.passes.values[std::string(key)] = value;
    return;
  }
  if (def == defs.end()) {
    std::vector<std::string> names;
    for (const OptionDef& known : defs) names.emplace_back(known.name);
    throw Error(Code::kInvalidArgument, "there is no option '{}'{}", key,
                rt2::Correction(key, names));
  }
  try {
    def->set(options, value);
  } catch (const Error& error) {
    throw Error(error.code(), "--{}={}: {}", def->name, value, error.what());
  }
  if (def->ge_key.starts_with("ge.")) options.passes.values[std::string(def->ge_key)] = value;
}

void SetOptions(CompileOptions& options, const std::map<std::string, std::string>& values) {
  for (const auto& [key, value] : values) SetOption(options, key, value);
}

}  // namespace ge
