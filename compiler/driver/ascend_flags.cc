#include "compiler/driver/ascend_flags.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "compiler/model_io/flag_syntax.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using enum AscendFlag::Kind;

constexpr auto kFlags = std::to_array<AscendFlag>({
    // precision_requests.cc reads these five.
    {"op_select_implmode"},
    {"optypelist_for_implmode"},
    {"op_precision_mode", kInput},
    {"modify_mixlist", kInput},
    {"customize_dtypes", kInput},

    {"ac_parallel_enable"},
    {"aicore_num"},
    {"allow_hf32"},
    {"atomic_clean_policy"},
    {"auto_tune_mode"},
    {"buffer_optimize"},
    {"cluster_config", kInput},
    {"compress_weight_conf", kInput},
    {"compression_optimize_conf", kInput},
    {"core_type"},
    {"debug_dir", kOutput},
    {"deterministic"},
    {"deterministic_level"},
    {"device_id"},
    {"disable_reuse_memory"},
    {"display_model_info", kWithheld},
    {"dump_mode", kWithheld},
    {"enable_attr_compression"},
    {"enable_compress_weight"},
    {"enable_scope_fusion_passes", kWithheld},
    {"enable_single_stream"},
    {"enable_small_channel"},
    {"external_weight", kWithheld},
    {"h2d_overlapped_with_compute"},
    {"hccl_sub_comm_config", kInput},
    {"host_env_cpu"},
    {"host_env_os"},
    {"is_input_adjust_hw_layout", kLayoutSwitch},
    {"is_output_adjust_hw_layout", kLayoutSwitch},
    {"is_weight_clip"},
    {"jit_compile"},
    {"mdl_bank_path", kInput},
    {"multi_stream_parallel_mode"},
    {"oo_constant_folding"},
    {"oo_dead_code_elimination"},
    {"oo_level"},
    {"op_bank_path", kInput},
    {"op_compiler_cache_dir", kOutput},
    {"op_compiler_cache_mode"},
    {"op_debug_config", kInput},
    {"op_debug_level"},
    {"op_name_map", kInput},
    {"quant_dumpable"},
    {"raw_ge_options", kOptionsFile},
    {"raw_ge_options_ignore_unsupported", kWithheld},
    {"save_original_model", kWithheld},
    {"shape_generalized_build_mode"},
    {"sparsity"},
    {"static_model_ops_lower_limit"},
    {"status_check"},
    {"tiling_schedule_optimize"},
    {"topo_sorting_mode"},
    {"virtual_type"},
    {"weight", kWithheld},
});

void RequireAllOff(const std::string& switches) {
  for (const std::string& state : SplitList(switches, ',')) {
    if (state == "false" || state == "False" || state == "0") continue;
    throw Error(Code::kInvalidArgument,
                "the layout NC1HWC0 is not supported; leave the flag out, and have the program use "
                "the model's own layout");
  }
}

}  // namespace

std::span<const AscendFlag> AscendFlags() { return kFlags; }

void SetAscendFlag(CompileOptions& options, const AscendFlag& flag, const std::string& value) {
  if (value.empty()) {
    options.ascend_flags.erase(std::string(flag.name));
    return;
  }
  if (flag.kind == kLayoutSwitch) return RequireAllOff(value);
  if (flag.kind == kOptionsFile) {
    throw Error(Code::kInvalidArgument,
                "this file is not read, and its options may change results; give them as flags");
  }
  if (flag.name.starts_with("host_env_") && value.find('/') != std::string::npos)
    throw Error(Code::kInvalidArgument, "it must be a name, such as linux or aarch64");
  // --device=cuda is a prefix of this flag, and must not pass for a choice of device.
  if (flag.name == "device_id" && value.find_first_not_of("0123456789") != std::string::npos) {
    throw Error(Code::kInvalidArgument,
                "it must be a number; a device is chosen when the model is loaded, and an NPU's "
                "compiler with --target");
  }
  options.ascend_flags[std::string(flag.name)] = value;
}

std::string AscendFlagValue(const CompileOptions& options, std::string_view name) {
  const auto found = options.ascend_flags.find(std::string(name));
  return found != options.ascend_flags.end() ? found->second : "";
}

bool TargetsAscend(const CompileOptions& options) { return options.target.name == "ascend"; }

TargetOptions WithPassedFlags(const CompileOptions& options) {
  TargetOptions target = options.target;
  if (!TargetsAscend(options)) return target;
  // From these two lists python/ge/targets/ascend.py learns what to ask for.
  std::vector<std::string> values;
  std::vector<std::string> inputs;
  const auto pass_on = [&](const AscendFlag& flag, const std::string& value) {
    if (value.empty() || flag.kind == kWithheld) return;
    // Huawei's atc runs in a folder of its own.
    target.values.emplace(flag.name,
                          flag.kind == kOutput ? std::filesystem::absolute(value).string() : value);
    (flag.kind == kInput ? inputs : values).emplace_back(flag.name);
  };
  for (const AscendFlag& flag : kFlags) pass_on(flag, AscendFlagValue(options, flag.name));
  pass_on({"fusion_switch_file", kInput}, options.passes.fusion_switch_file);
  pass_on({"optimization_switch"}, options.passes.optimization_switch);
  // The two forms exclude each other.
  if (!target.values.contains("precision_mode") && !target.values.contains("precision_mode_v2"))
    pass_on({options.precision_flag.first}, options.precision_flag.second);
  if (!values.empty()) target.values["passed_values"] = rt2::Join(values, ",");
  if (!inputs.empty()) target.values["passed_inputs"] = rt2::Join(inputs, ",");
  return target;
}

}  // namespace ge
