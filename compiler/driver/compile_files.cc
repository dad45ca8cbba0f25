#include "compiler/driver/compile_files.h"

#include <filesystem>
#include <system_error>

#include "compiler/budget/samples.h"
#include "compiler/onnx/export/export.h"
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

void NoteInputs(const ModelSource& source, const CompileOptions& options, rt2::FileRoles& files) {
  if (const auto* file = std::get_if<OnnxFile>(&source)) files.Reads("the model", file->path);
  if (const auto* file = std::get_if<GraphFile>(&source)) files.Reads("the model", file->path);
  files.Reads("--insert_op_conf", options.io.insert_op_conf);
  files.Reads("--keep_dtype", options.keep_dtype);
  files.Reads("--fusion_switch_file", options.passes.fusion_switch_file);
  files.Reads("--verify", options.passes.verify.value_or(""));
  for (const std::string& path : FindSampleFiles(options.budget.samples))
    files.Reads("--samples", path);
  for (const std::string& path : options.op_libraries) files.Reads("--op_library", path);
  for (const std::string& path : options.pass_libraries) files.Reads("--pass_library", path);
  NoteCacheFiles(cache::ParseOptions(options.cache), files);
}

void NoteOutputs(const CompileOptions& options, rt2::FileRoles& files) {
  if (options.passes.export_compile_stat != 0)
    files.Writes("the fusion counts, which --export_compile_stat=0 omits", FusionResultPath());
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

rt2::FileRoles FilesOfCompile(const ModelSource& source, const CompileOptions& options,
                              std::span<const Plugin> plugins, bool builds) {
  rt2::FileRoles files = options.files;
  NoteInputs(source, options, files);
  for (const Plugin& plugin : plugins) files.Reads("a plug-in", plugin.path);
  if (builds) NoteOutputs(options, files);
  if (!plugins.empty() || !options.pass_libraries.empty() || !options.target.name.empty())
    SpareCode(files);
  return files;
}

}  // namespace ge
