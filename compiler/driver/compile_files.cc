#include "compiler/driver/compile_files.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>

#include "compiler/budget/measure.h"
#include "compiler/budget/samples.h"
#include "compiler/driver/ascend_flags.h"
#include "compiler/onnx/export/export.h"
#include "compiler/plugins/discovery.h"
#include "compiler/report/dumps.h"
#include "compiler/report/report_files.h"

namespace ge {
namespace {

namespace fs = std::filesystem;

void NoteCacheFiles(const cache::Options& options, rt2::FileRoles& files) {
  files.Reads("--cache_sign_key", options.sign_key_file);
  for (const std::string& path : options.trust_key_files) files.Reads("--cache_trust_key", path);
  if (!options.folder.empty()) files.Reads("the cache", options.folder + "/entries.mdb");
}

void NoteModel(const ModelSource& source, rt2::FileRoles& files) {
  if (const auto* file = std::get_if<OnnxFile>(&source)) files.Reads("the model", file->path);
  if (const auto* file = std::get_if<GraphFile>(&source)) files.Reads("the model", file->path);
}

void NoteInputs(const CompileOptions& options, rt2::FileRoles& files) {
  files.Reads("--insert_op_conf", options.io.insert_op_conf);
  files.Reads("--keep_dtype", options.keep_dtype);
  files.Reads("--fusion_switch_file", options.passes.fusion_switch_file);
  for (const AscendFlag& flag : AscendFlags()) {
    if (flag.kind == AscendFlag::Kind::kInput)
      files.Reads("--" + std::string(flag.name), AscendFlagValue(options, flag.name));
  }
  files.Reads("--verify", options.passes.verify.value_or(""));
  for (const std::string& path : FindSampleFiles(options.budget.samples))
    files.Reads("--samples", path);
  for (const std::string& path : options.op_libraries) files.Reads("--op_library", path);
  for (const std::string& path : options.pass_libraries) files.Reads("--pass_library", path);
}

void NoteOutputs(const CompileOptions& options, rt2::FileRoles& files) {
  if (options.passes.export_compile_stat != 0)
    files.Writes("the fusion counts, which --export_compile_stat=0 omits", FusionResultPath());
  files.Writes("--cache_receipt", options.cache.cache_receipt);
  files.Writes("--report", options.passes.report);
  if (!options.export_onnx.empty()) {
    files.Writes("--export_onnx", options.export_onnx);
    files.Writes("the external data of --export_onnx", ExportedDataPath(options.export_onnx));
  }
  for (const std::string& path : GraphDumper().EarlierFiles())
    files.Writes("a dump of DUMP_GE_GRAPH", path);
}

// Which modules and libraries the plug-ins load is known only when they have run, so all are
// spared.
void SpareCode(rt2::FileRoles& files) {
  for (const std::string& path : files.outputs()) {
    std::error_code absent;
    const fs::path suffix = fs::canonical(path, absent).extension();
    if (suffix == ".py" || suffix == ".so") files.Reads("code that a plug-in may load", path);
  }
}

}  // namespace

std::vector<Plugin> FindPlugins(const CompileOptions& options, bool in_this_process) {
  const auto find = in_this_process ? DiscoverPlugins : PluginFiles;
  std::vector<Plugin> plugins = find(Plugin::Kind::kOps, options.py_op_path);
  std::set<std::string> paths;
  for (const Plugin& plugin : plugins) paths.insert(plugin.path);
  for (const Plugin& plugin : find(Plugin::Kind::kPasses, options.py_pass_path)) {
    // A file that holds both ops and passes may be on both paths.
    if (paths.insert(plugin.path).second) plugins.push_back(plugin);
  }
  if (!options.budget.error_measure.empty()) {
    const Plugin measure = UserMeasure(options.budget.error_measure).plugin();
    if (!paths.contains(measure.path)) plugins.push_back(measure);
  }
  return plugins;
}

rt2::FileRoles FilesOfCompile(const ModelSource& source, const CompileOptions& options,
                              std::span<const Plugin> plugins, bool builds) {
  rt2::FileRoles files = options.files;
  NoteModel(source, files);
  NoteInputs(options, files);
  NoteCacheFiles(cache::ParseOptions(options.cache), files);
  for (const Plugin& plugin : plugins) files.Reads("a plug-in", plugin.path);
  if (builds) NoteOutputs(options, files);
  if (!plugins.empty() || !options.pass_libraries.empty() || !options.target.name.empty())
    SpareCode(files);
  return files;
}

std::optional<std::vector<std::string>> FilesThatSettleTheOm(const CompileOptions& options) {
  const bool runs_untracked_code = !options.pass_libraries.empty() || !options.target.name.empty();
  rt2::FileRoles files;
  NoteInputs(options, files);
  NoteOutputs(options, files);
  if (runs_untracked_code || !files.outputs().empty() || GraphDumper().is_on()) return std::nullopt;
  std::vector<std::string> paths = files.inputs();
  std::ranges::sort(paths);
  return paths;
}

}  // namespace ge
