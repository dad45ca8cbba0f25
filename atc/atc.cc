#include "atc/atc.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <exception>
#include <filesystem>
#include <new>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "atc/cache_command.h"
#include "atc/command_line.h"
#include "atc/tensorflow.h"
#include "compiler/driver/ascend_flags.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/describe.h"
#include "compiler/driver/single_op.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/file_access.h"
#include "runtime_rt2/base/standard_streams.h"

namespace atc {
namespace {

using ge::PrintLine;
using rt2::Code;
using rt2::Error;

constexpr int kFailure = 255;
constexpr size_t kCopiedAtOnce = size_t{16} << 20U;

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

// A model in a form that the compiler reads, and the options for it.
struct Job {
  Job(const std::string& path, const CommandLine& line) : options(line.options) {
    switch (line.framework.value_or(path.ends_with(".air") ? 1 : 5)) {
      case 0:
        throw Error(Code::kUnsupported,
                    "Caffe models are not read; convert the model to ONNX with caffe2onnx, and use "
                    "--framework=5");
      case 1:
        source = ge::GraphFile{path};
        return;
      case 3:
        options.files.Reads("the model", path);
        if (options.io.input_format.empty()) options.io.input_format = "NHWC";
        source = ge::OnnxFile{converted.emplace(path, options.io).onnx_path()};
        return;
      case 5:
        source = ge::OnnxFile{path};
        return;
      default:
        throw Error(Code::kInvalidArgument,
                    "--framework={}: it must be 5 (ONNX), 3 (TensorFlow) or 1 (a saved graph)",
                    *line.framework);
    }
  }

  ge::CompileOptions options;
  std::optional<ConvertedGraph> converted;
  ge::ModelSource source;
};

// GE's name for a model with open sizes, which scripts that were written for GE go on to use.
// Empty for any other command line.
std::string HostOmPath(const std::string& output, const ge::CompileOptions& options) {
  const std::string system = ge::AscendFlagValue(options, "host_env_os");
  const std::string cpu = ge::AscendFlagValue(options, "host_env_cpu");
  const bool is_for_ge = options.soc_version.starts_with("Ascend") &&
                         !(options.io.input_shape.empty() && options.io.input_shape_range.empty());
  if (system.empty() && cpu.empty() && !is_for_ge) return "";
  utsname host;
  uname(&host);
  return rt2::Text("{}_{}_{}.om", output, system.empty() ? "linux" : system,
                   cpu.empty() ? std::string(host.machine) : cpu);
}

bool TakeSwitch(CommandLine& line, const std::string& name) {
  const auto flag = line.options.ascend_flags.extract(name);
  return flag && (flag.mapped() == "1" || flag.mapped() == "true");
}

// Not a link, since scripts move or copy either file onto the other.
void CopyOm(const std::string& from, const std::string& to) {
  // Whoever may not read the OM may not read a new copy.
  const bool is_new = !std::filesystem::exists(to);
  rt2::AtomicFile copy(to, is_new ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (is_new) rt2::CopyAccess(from, copy.descriptor());
  const rt2::MappedFile om(from);
  for (std::span<const std::byte> rest = om.bytes(); !rest.empty();) {
    const std::span<const std::byte> piece = rest.first(std::min(rest.size(), kCopiedAtOnce));
    copy.Write(piece);
    rt2::MappedFile::Release(piece);
    rest = rest.subspan(piece.size());
  }
  copy.Commit();
}

void Compile(CommandLine line) {
  const std::string model = Required(line.model, "the model to compile as --model=FILE.onnx");
  const std::string output =
      Required(line.output, "the file to write as --output=NAME, to which .om is added");
  if (!std::filesystem::path(output).has_filename()) {
    throw Error(Code::kInvalidArgument,
                "--output={0} is a folder; add a name, as in --output={0}model", output);
  }
  const bool describes = TakeSwitch(line, "display_model_info");
  const std::string path = output + ".om";
  const std::string host_path = HostOmPath(output, line.options);
  line.options.files.Writes("GE's name for an OM with open sizes", host_path);
  const Job job(model, line);
  ge::CompileToFile(job.source, job.options, path);
  if (!std::filesystem::is_regular_file(path)) return;  // A pipe cannot be read back.
  if (!host_path.empty() && ge::OmHasOpenSizes(path)) {
    CopyOm(path, host_path);
    PrintLine(rt2::Text(
        "Note: the model has open sizes, so it is also written under GE's name, {}.", host_path));
  }
  if (describes) PrintLine(ge::OmFacts(path));
}

void WriteJson(const CommandLine& line) {
  const std::string model = Required(line.om, "the file to describe as --om=FILE");
  const std::string json = Required(line.json, "the file to write as --json=FILE");
  CommandLine noted = line;
  noted.options.files.Reads("--om", model);
  noted.options.files.Writes("--json", json);
  if (!line.framework) return rt2::WriteFileAtomically(json, ge::OmJson(model));
  const Job job(model, noted);
  rt2::WriteFileAtomically(json, ge::ModelJson(job.source, job.options));
}

void CheckOps(const CommandLine& line) {
  Job job(Required(line.model, "the model to check as --model=FILE.onnx"), line);
  const auto* onnx = std::get_if<ge::OnnxFile>(&job.source);
  if (onnx == nullptr)
    throw Error(Code::kInvalidArgument, "--mode=3 checks ONNX and TensorFlow files only");
  job.options.files.Writes("--check_report", line.check_report);
  const std::vector<ge::NodeSupport> nodes = ge::CheckOps(*onnx, job.options);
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
