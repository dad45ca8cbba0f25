#include "runtime_rt2/omrun/command_line.h"

#include <CLI/CLI.hpp>

#include "runtime_rt2/base/error.h"

namespace rt2 {
namespace {

void AddFlags(CLI::App& app, CommandLine& line) {
  ModelOptions& options = line.options;
  app.set_version_flag("--version", "omrun " OMKIT_VERSION);
  app.add_option("model", line.model_path, "The .om file")->required();
  app.add_option("--inputs", line.input_archives, "An .npz file of inputs, keyed by name")
      ->allow_extra_args(false);
  app.add_option("--input", line.input_arrays, "NAME=FILE.npy: one input; may be repeated")
      ->allow_extra_args(false);
  app.add_option("--then", line.later_archives,
                 "An .npz file of inputs for one more run, with the state that the last one left")
      ->allow_extra_args(false);
  app.add_option("--outputs", line.output_path, "The .npz file to write the outputs to");
  app.add_flag("--info", line.info,
               "List the model's inputs, outputs and parts, and do not run it");
  app.add_option("--threads", options.threads, "Default: all CPUs that this process may use");
  app.add_option("--device", options.device,
                 "cpu, cuda, or an NPU such as qnn or ascend. Default: RT2_DEVICE, or else cpu");
  app.add_option("--memory_limit", options.memory_limit,
                 "The most that a run may take, such as 512MB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->type_name("SIZE");
  app.add_option("--iteration_limit", options.iteration_limit, "The most loop iterations in a run");
  app.add_flag("--bench", line.bench, "Time repeated runs; with no inputs, on made-up ones");
  app.add_flag("--profile", line.profile, "Print the time of each step, likewise");
  app.add_option("--trace", line.trace_path, "Write the steps of one run as a Chrome trace (JSON)");
  app.add_option("--seconds", line.seconds, "How long --bench and --profile measure; default 1");
  app.add_flag("--allow_embedded_code", options.allow_embedded_code,
               "Run the native custom ops that the file holds");
  app.add_flag("--allow_python_runtime", options.allow_python_runtime,
               "Run the Python custom ops that the file names");
}

[[noreturn]] void RejectExtra(const CLI::App& app, const std::string& extra) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) flags.push_back(option->get_name());
  const std::string word = extra.substr(0, extra.find('='));
  throw Error(Code::kInvalidArgument, "unexpected argument '{}' (see omrun --help){}", word,
              Suggestion(word, flags));
}

}  // namespace

std::optional<CommandLine> ParseCommandLine(int argc, const char* const* argv) {
  CommandLine line;
  CLI::App app("Runs an OM file that atc has compiled.", "omrun");
  app.allow_extras();
  AddFlags(app, line);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw Error(Code::kInvalidArgument, "{} (see omrun --help)", error.what());
  }
  if (!app.remaining().empty()) RejectExtra(app, app.remaining().front());
  return line;
}

}  // namespace rt2
