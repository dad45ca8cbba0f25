// omrun: runs an OM file on NumPy files, and times it.
#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <exception>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/file_roles.h"
#include "runtime_rt2/base/leased_mapping.h"
#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/base/standard_streams.h"
#include "runtime_rt2/executor/open_device.h"
#include "runtime_rt2/format/parts.h"
#include "runtime_rt2/model.h"
#include "runtime_rt2/npy/npy.h"
#include "runtime_rt2/omrun/command_line.h"
#include "runtime_rt2/omrun/info.h"
#include "runtime_rt2/omrun/made_up_inputs.h"
#include "runtime_rt2/omrun/report.h"
#include "runtime_rt2/omrun/run_sequence.h"

namespace rt2 {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void PrintLine(const std::string& line) { std::puts(Printable(line).c_str()); }

// Both a name and a path may hold "=", so the model's own names are tried first.
NamedTensor ReadNamedArray(const Model& model, const std::string& argument, FileRoles& files) {
  size_t split = argument.find('=');
  if (split == std::string::npos) {
    throw Error(Code::kInvalidArgument, "--input={} names no input; expected --input=NAME=FILE.npy",
                argument);
  }
  for (const auto* inputs : {&model.inputs(), &model.optional_inputs()}) {
    for (const TensorInfo& input : *inputs) {
      if (argument.starts_with(input.name + "=")) split = std::max(split, input.name.size());
    }
  }
  const std::string path = argument.substr(split + 1);
  files.Reads("--input", path);
  return {argument.substr(0, split), ReadNpy(path)};
}

FileRoles FilesOf(const CommandLine& line) {
  FileRoles files;
  files.Reads("the model", line.model_path);
  for (const std::string& path : line.input_archives) files.Reads("--inputs", path);
  for (const std::string& path : line.later_archives) files.Reads("--then", path);
  files.Writes("--outputs", line.output_path);
  files.Writes("--trace", line.trace_path);
  return files;
}

// In the model's order. One that is missing is left undefined, for the model to judge.
std::vector<Tensor> InOrder(const Model& model, std::vector<NamedTensor> given) {
  LeasedMapping::ConfirmAll();
  std::vector<Tensor> inputs(model.inputs().size() + model.optional_inputs().size());
  for (auto& [name, tensor] : given) {
    Tensor& input = inputs[model.InputIndex(name)];
    if (input.data) throw Error(Code::kInvalidArgument, "input '{}' is given twice", name);
    input = std::move(tensor);
  }
  return inputs;
}

// Those of each run.
std::vector<std::vector<Tensor>> ReadInputs(const Model& model, const CommandLine& line,
                                            FileRoles& files) {
  std::vector<NamedTensor> first;
  for (const std::string& path : line.input_archives)
    std::ranges::move(ReadNpz(path), std::back_inserter(first));
  for (const std::string& argument : line.input_arrays)
    first.push_back(ReadNamedArray(model, argument, files));
  std::vector<std::vector<Tensor>> runs = {InOrder(model, std::move(first))};
  for (const std::string& path : line.later_archives) runs.push_back(InOrder(model, ReadNpz(path)));
  return runs;
}

// Nobody wants to keep the outputs for inputs that are made up.
bool OnlyTimes(const CommandLine& line) {
  return (line.bench || line.profile || !line.trace_path.empty()) && line.output_path.empty() &&
         line.input_archives.empty() && line.input_arrays.empty() && line.later_archives.empty();
}

std::vector<Tensor> AnnounceMadeUpInputs(const Model& model) {
  std::vector<Tensor> inputs = MakeUpInputs(model);
  for (size_t i = 0; i < inputs.size(); ++i) {
    PrintLine(Text("made up {}: {}", model.inputs()[i].name, Preview(inputs[i])));
  }
  return inputs;
}

std::vector<Tensor> FirstRun(RunSequence& sequence, bool made_up) {
  try {
    return sequence.RunLast();
  } catch (const Error& error) {
    if (!made_up) throw;
    throw Error(error.code(), "{}\nThe inputs were made up; give real ones with --inputs",
                error.what());
  }
}

void ReportOutputs(const Model& model, const std::vector<Tensor>& tensors,
                   const std::string& path) {
  std::vector<NamedTensor> outputs;
  for (size_t i = 0; i < tensors.size(); ++i) {
    outputs.push_back({model.outputs()[i].name, tensors[i]});
    PrintLine(Text("{}: {}", outputs.back().name, Preview(tensors[i])));
  }
  if (!path.empty()) WriteNpz(path, outputs);
}

void Benchmark(const Model& model, RunSequence& sequence, double duration) {
  constexpr size_t kFewestRuns = 5;
  std::vector<double> seconds;
  for (const auto start = Clock::now();
       seconds.size() < kFewestRuns || SecondsSince(start) < duration;) {
    sequence.GoToLast();
    const auto run_start = Clock::now();
    sequence.RunLast();
    seconds.push_back(SecondsSince(run_start));
  }
  PrintLine(BenchmarkSummary(std::move(seconds), model));
}

void Profile(const Model& model, RunSequence& sequence, double duration) {
  constexpr size_t kEnoughRecords = 100'000;
  std::vector<StepRecord> records;
  int runs = 0;
  const auto start = Clock::now();
  do {
    sequence.GoToLast();
    sequence.RunLast(&records);
    ++runs;
  } while (SecondsSince(start) < duration && records.size() < kEnoughRecords);
  std::puts(ProfileTable(records, runs, model).c_str());
}

void Trace(RunSequence& sequence, const std::string& path) {
  std::vector<StepRecord> records;
  sequence.GoToLast();
  sequence.RunLast(&records);
  WriteFileAtomically(path, ChromeTrace(records));
}

// It runs none of the file's code, unless a device is named: the model must then load there too.
void ShowInfo(const CommandLine& line) {
  if (!line.options.device.empty()) const Model model(line.model_path, line.options);
  for (const std::string& text : InfoLines(line.model_path)) PrintLine(text);
}

void NoteIdleNpu(const Model& model) {
  if (!IsNpu(model.device()) || !PartsOf(model.plan()).empty()) return;
  std::fprintf(stderr,
               "omrun: note: the model has no part for '%s', so all of it runs on the CPU; "
               "compile it with --target\n",
               model.device().c_str());
}

void Run(const CommandLine& line) {
  FileRoles files = FilesOf(line);
  if (line.info) return ShowInfo(line);
  const auto load_start = Clock::now();
  const Model model(line.model_path, line.options);
  const double load_seconds = SecondsSince(load_start);
  NoteIdleNpu(model);

  const bool made_up = OnlyTimes(line) && !model.inputs().empty();
  RunSequence sequence(model, made_up ? std::vector(1, AnnounceMadeUpInputs(model))
                                      : ReadInputs(model, line, files));
  sequence.GoToLast();
  const auto run_start = Clock::now();
  const std::vector<Tensor> outputs = FirstRun(sequence, made_up);
  const double run_seconds = SecondsSince(run_start);
  ReportOutputs(model, outputs, line.output_path);

  // The summary comes after the long table, so that it stays on the screen.
  if (line.profile) Profile(model, sequence, line.seconds);
  if (!line.trace_path.empty()) Trace(sequence, line.trace_path);
  if (line.bench) {
    PrintLine(Text("load {:.4g} ms, first run {:.4g} ms", load_seconds * 1e3, run_seconds * 1e3));
    Benchmark(model, sequence, line.seconds);
  }
}

}  // namespace
}  // namespace rt2

int main(int argc, char** argv) {
  // A write past the file size limit then fails like any other, and is reported and cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  // The files are still wanted when the reader of what we print, such as `head`, has gone.
  std::signal(SIGPIPE, SIG_IGN);
  rt2::ReserveStandardStreams();
  try {
    if (const auto line = rt2::ParseCommandLine(argc, argv)) rt2::Run(*line);
    return 0;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "omrun: %s\n", rt2::Printable(error.what(), "\n\t").c_str());
    return 255;
  }
}
