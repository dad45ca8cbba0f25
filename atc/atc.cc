#include "atc/atc.h"

#include <exception>
#include <filesystem>
#include <new>
#include <utility>

#include "atc/cache_command.h"
#include "atc/command_line.h"
#include "compiler/driver/compile.h"
#include "runtime_rt2/base/error.h"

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

const std::string& Required(const std::string& value, std::string_view usage) {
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
  const std::string& output =
      Required(line.output, "the file to write as --output=NAME, to which .om is added");
  if (!std::filesystem::path(output).has_filename()) {
    throw Error(Code::kInvalidArgument,
                "--output={0} is a folder; add a name, as in --output={0}model", output);
  }
  ge::CompileToFile(source, line.options, output + ".om");
}

void Run(const CommandLine& line) {
  switch (line.mode) {
    case 0:
      return Compile(line);
    default:
      throw Error(Code::kInvalidArgument, "--mode={}: it must be 0, 1, 3 or 6", line.mode);
  }
}

}  // namespace

int Main(std::vector<std::string> arguments) {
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
