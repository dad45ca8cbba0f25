#include "atc/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string_view>

#include "atc/spelling.h"
#include "runtime_rt2/base/error.h"

namespace atc {
namespace {

using rt2::Code;
using rt2::Error;
using Takes = ge::OptionDef::Takes;

void AddOwnFlags(CLI::App& app, CommandLine& line) {
  app.add_option("--model", line.model, "The model to compile");
  app.add_option("--output", line.output, "The file to write, to which .om is added");
  app.add_option_function<int>(
      "--framework", [&](int number) { line.framework = number; },
      "5: ONNX (default); 3: a frozen TensorFlow graph; 1: a graph from save_to_air");
  app.add_option(
      "--mode", line.mode,
      "0: compile (default); 1: --om to --json; 3: check the model's ops; 6: describe --om");
  app.add_option("--singleop", line.singleop,
                 "Compile each op of this JSON file into the folder --output");
  app.add_option("--om", line.om, "The file to read in modes 1 and 6");
  app.add_option("--json", line.json, "The file to write in mode 1");
  app.add_option("--check_report", line.check_report, "The file to write in mode 3");
}

bool Mentions(const std::vector<std::string>& words, std::string_view flag) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return word.starts_with("--") && word.substr(2, word.find('=') - 2) == flag;
  });
}

// Only those that `words` need, since CLI11 compares each new flag with all the others.
void AddCompileFlags(CLI::App& app, const std::vector<std::string>& words,
                     ge::CompileOptions& options) {
  const auto is_short_help = [](std::string_view word) { return word.starts_with("-h"); };
  const bool helps = Mentions(words, "help") || std::ranges::any_of(words, is_short_help);
  for (const ge::OptionDef& def : ge::OptionDefs()) {
    if (!helps && !Mentions(words, def.name)) continue;
    const auto set = [&options, name = def.name](const CLI::results_t& values) {
      for (const std::string& value : values) ge::SetOption(options, name, value);
      return true;
    };
    app.add_option(rt2::Text("--{}", def.name), set, std::string(def.help))
        ->group(std::string(def.group))
        ->expected(def.takes == Takes::kOptionalValue ? 0 : 1, 1)
        ->multi_option_policy(def.takes == Takes::kValues ? CLI::MultiOptionPolicy::TakeAll
                                                          : CLI::MultiOptionPolicy::TakeLast);
  }
}

FlagNames NamesOf(const CLI::App& app) {
  FlagNames names;
  for (const CLI::Option* option : app.get_options())
    names[option->get_single_name()] = option->get_expected_min() > 0;
  for (const ge::OptionDef& def : ge::OptionDefs())
    names[std::string(def.name)] = def.takes != Takes::kOptionalValue;
  return names;
}

[[noreturn]] void RefuseExtra(const std::string& extra) {
  throw Error(Code::kInvalidArgument,
              "'{}' belongs to no flag; write --flag=value, with quotes around a value that has "
              "blanks or ';'",
              extra);
}

}  // namespace

std::optional<CommandLine> ParseCommandLine(std::vector<std::string> arguments) {
  CommandLine line;
  line.options.passes.export_compile_stat = 1;
  CLI::App app(
      "Compiles an ONNX model, with your Python passes and ops, to an OM file that runs without "
      "Python.",
      "atc");
  app.footer(
      "GE's flags for Ascend devices are taken too, and --target=ascend passes them on.\n"
      "atc cache stats|clear|export|import|keygen manages the cache.");
  app.set_version_flag("--version", "atc (omkit) " OMKIT_VERSION);
  app.allow_extras()->option_defaults()->take_last();
  AddOwnFlags(app, line);
  arguments = SpellFlagsOut(arguments, NamesOf(app));
  AddCompileFlags(app, arguments, line.options);

  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw Error(Code::kInvalidArgument, "{}", error.what());
  }
  if (app.remaining_size() > 0) RefuseExtra(app.remaining().front());
  // Of the two forms the older is set last, but must not undo a request for precision.
  const CLI::Option* mode = app.get_option_no_throw("--precision_mode_v2");
  if (mode != nullptr && !mode->empty() && mode->results().back() == "origin")
    ge::SetOption(line.options, "precision_mode_v2", "origin");
  return line;
}

}  // namespace atc
