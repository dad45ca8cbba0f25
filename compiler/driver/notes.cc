#include "compiler/driver/notes.h"

#include <string>
#include <vector>

#include "compiler/driver/ascend_flags.h"
#include "compiler/driver/precision_requests.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Text;

void NoteAscendFlags(const CompileOptions& options) {
  std::vector<std::string_view> idle;
  for (const AscendFlag& flag : AscendFlags()) {
    const bool is_passed_on = TargetsAscend(options) && flag.kind != AscendFlag::Kind::kWithheld;
    if (AscendFlagValue(options, flag.name).empty() || is_passed_on) continue;
    if (!AsksForPrecision(options, flag.name)) idle.push_back(flag.name);
  }
  if (idle.empty()) return;
  PrintLine(Text("Note: --{} {} nothing here.", rt2::Join(idle, ", --"),
                 idle.size() == 1 ? "tunes" : "tune"));
}

// A script may go on to use the files that GE writes for these.
void NoteUnwrittenFiles(const CompileOptions& options) {
  const auto is_on = [&](std::string_view name) {
    const std::string value = AscendFlagValue(options, name);
    return !value.empty() && value != "0" && value != "false";
  };
  if (is_on("external_weight"))
    PrintLine("Note: the weights stay in the OM, and no folder of weights is written.");
  if (is_on("save_original_model"))
    PrintLine("Note: no original model is saved. --export_onnx writes the graph after the passes.");
}

void NotePrecision(const CompileOptions& options) {
  if (!options.precision_mode.empty() && options.precision != Precision::kBFloat16) {
    PrintLine(Text("Note: precision mode {} allows less precision{}.", options.precision_mode,
                   options.precision == Precision::kFloat16
                       ? ": a CPU multiplies scaled 16-bit integers, and the CUDA device float16"
                       : ", but every device keeps the model's own"));
  }
  if (!AsksForPrecision(options, "op_select_implmode")) return;
  const std::string flag = "--op_select_implmode=" + AscendFlagValue(options, "op_select_implmode");
  if (!options.precision_mode.empty() || options.budget.max_error) {
    PrintLine(Text("Note: {} overrides {} for the ops that it covers.", flag,
                   options.budget.max_error ? "--max_error" : "the mode"));
  }
  if (!options.target.name.empty() && !TargetsAscend(options)) {
    PrintLine(
        Text("Note: the target is not told of {}. To keep nodes on the CPU, list them in "
             "--keep_dtype.",
             flag));
  }
}

}  // namespace

void PrintNotes(const CompileOptions& options) {
  NoteAscendFlags(options);
  NoteUnwrittenFiles(options);
  if (options.soc_version.starts_with("Ascend") && options.target.name.empty()) {
    PrintLine(
        Text("Note: passes see soc_version {}, but this OM runs on a CPU or GPU with omkit's "
             "runtime, not on Ascend hardware. --target=ascend compiles for that, with Huawei's "
             "atc.",
             options.soc_version));
  }
  NotePrecision(options);
}

}  // namespace ge
