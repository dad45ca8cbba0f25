#include "atc/atc.h"

#include <exception>
#include <filesystem>
#include <new>
#include <set>
#include <utility>

#include "atc/cache_command.h"
#include "atc/command_line.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/describe.h"
#include "compiler/driver/single_op.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/standard_streams.h"

namespace atc {
namespace {

using ge::PrintLine;
using rt2::Code;
using rt2::Error;

constexpr int kFailure = 255;

// E10001 and E19999 are GE's, which scripts look for. The others are ours.
std::string ErrorNumber(Code code) {
  if (code == Code::kInvalidArgument) return "E10001";
  if (code == Code::kInternal) return "E19999";
  return rt2::Text("E9{:04}", static_cast<int>(code));
}

int Fail(Code code, std::string_view message) {
  PrintLine("ATC run failed, Please check the detail log, Try 'atc --help' for more information");
  PrintLine(rt2::Text("{}: {}", ErrorNumber(code), message));
  return kFailure;
}

std::string Required(const std::string& value, std::string_view usage) {
  if (value.empty()) throw Error(Code::kInvalidArgument, "give {}", usage);
  return value;
}

ge::ModelSource Source(const std::string& path, std::optional<int> framework) {
  switch (framework.value_or(path.ends_with(".air") ? 1 : 5)) {
    case 1:
      return ge::GraphFile{path};
    case 5:
      return ge::OnnxFile{path};
    case 0:
    case 3:
      throw Error(
          Code::kUnsupported,
          "{} models are not read; convert the model to ONNX with {}, and use --framework=5",
          framework == 0 ? "Caffe" : "TensorFlow", framework == 0 ? "caffe2onnx" : "tf2onnx");
    default:
      throw Error(Code::kInvalidArgument,
                  "--framework={}: it must be 5 (ONNX) or 1 (a saved graph)", *framework);
  }
}

void Compile(const CommandLine& line) {
  const ge::ModelSource source =
      Source(Required(line.model, "the model to compile as --model=FILE.onnx"), line.framework);
  const std::string output =
      Required(line.output, "the file to write as --output=NAME, to which .om is added");
  if (!std::filesystem::path(output).has_filename()) {
    throw Error(Code::kInvalidArgument,
                "--output={0} is a folder; add a name, as in --output={0}model", output);
  }
  ge::CompileToFile(source, line.options, output + ".om");
}

void WriteJson(const CommandLine& line) {
  const std::string model = Required(line.om, "the file to describe as --om=FILE");
  const std::string json = Required(line.json, "the file to write as --json=FILE");
  ge::CompileOptions options = line.options;
  options.files.Reads("--om", model);
  options.files.Writes("--json", json);
  rt2::WriteFileAtomically(json, line.framework
                                     ? ge::ModelJson(Source(model, line.framework), options)
                                     : ge::OmJson(model));
}

void CheckOps(const CommandLine& line) {
  const ge::ModelSource source =
      Source(Required(line.model, "the model to check as --model=FILE.onnx"), line.framework);
  const auto* onnx = std::get_if<ge::OnnxFile>(&source);
  if (onnx == nullptr) throw Error(Code::kInvalidArgument, "--mode=3 checks ONNX files only");
  ge::CompileOptions options = line.options;
  options.files.Writes("--check_report", line.check_report);
  const std::vector<ge::NodeSupport> nodes = ge::CheckOps(*onnx, options);
  rt2::WriteFileAtomically(line.check_report, ge::SupportJson(nodes));
  std::set<std::string> refused;
  for (const ge::NodeSupport& node : nodes) {
    if (!node.problem.empty()) refused.insert(node.type);
  }
  if (refused.empty()) return;
  throw Error(Code::kUnsupported,
              "these ops are not supported: {}; '{}' gives each node and the cause",
              rt2::Join(refused), line.check_report);
}

void Run(const CommandLine& line) {
  switch (line.mode) {
    case 0:
      if (line.singleop.empty()) return Compile(line);
      return ge::CompileSingleOps(line.singleop, line.options,
                                  Required(line.output, "the folder to write to as --output=DIR"));
    case 1:
      return WriteJson(line);
    case 3:
      return CheckOps(line);
    case 6:
      return PrintLine(ge::OmFacts(Required(line.om, "the file to describe as --om=FILE")));
    default:
      throw Error(Code::kInvalidArgument, "--mode={}: it must be 0, 1, 3 or 6", line.mode);
  }
}

}  // namespace

int Main(std::vector<std::string> arguments) {
  rt2::ReserveStandardStreams();
  try {
    if (!arguments.empty() && arguments.front() == "cache") {
      RunCacheCommand({arguments.begin() + 1, arguments.end()});
      return 0;
    }
    const std::optional<CommandLine> line = ParseCommandLine(std::move(arguments));
    if (!line) return 0;
    PrintLine("ATC start working now, please wait for a moment.");
    Run(*line);
    PrintLine("ATC run success, welcome to the next use.");
    return 0;
  } catch (const Error& error) {
    return Fail(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return Fail(Code::kOutOfMemory, "out of memory; compile on a machine with more");
  } catch (const std::exception& error) {
    return Fail(Code::kInternal, error.what());
  }
}

}  // namespace atc
