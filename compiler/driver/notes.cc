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

void NotePrecision(const CompileOptions& options) {
  if (options.precision_mode.empty()) return;
  if (options.precision != Precision::kBFloat16) {
    PrintLine(Text("Note: precision mode {} allows less precision{}.", options.precision_mode,
                   options.precision == Precision::kFloat16
                       ? ": a CPU multiplies scaled 16-bit integers, and the CUDA device float16"
                       : ", but every device keeps the model's own"));
  }
  if (AsksForPrecision(options, "op_select_implmode")) {
    PrintLine(Text("Note: --op_select_implmode={} overrides the mode for the ops that it covers.",
                   AscendFlagValue(options, "op_select_implmode")));
  }
}

}  // namespace

void PrintNotes(const CompileOptions& options) {
  NoteAscendFlags(options);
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
