// Parses what users write or save by hand. An input's first letter says what the rest is.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cache/options.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/single_op.h"
#include "compiler/ir/text_form.h"
#include "compiler/passes/switches.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/npy/npy.h"
#include "runtime_rt2/npy/zip.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/text_mutator.h"

namespace {

using fuzz::TheScratch;

constexpr std::string_view kImageModel = R"(
  graph model(x: float32[N,3,H,W], mask: float32[N,?]) {
    y = Relu(x) named "first"
    z = Neg(mask) named "second"
    return y, z
  })";

void Compile(std::string_view graph, const ge::CompileOptions& options) {
  ge::CompileToMemory(ge::GraphMaker([&] { return ge::ParseGraph(graph); }), options);
}

void ReadGraphText(std::string_view text) {
  ge::ToText(*ge::ParseGraph(text));
  Compile(text, {});
}

// One NAME=VALUE a line. The compile gets only the options that name no file or server.
void ReadFlags(std::string_view lines) {
  ge::CompileOptions given;
  for (const std::string& line : rt2::Split(lines, '\n')) {
    const size_t equals = std::min(line.find('='), line.size());
    ge::SetOption(given, line.substr(0, equals), line.substr(std::min(equals + 1, line.size())));
  }
  cache::ParseOptions(given.cache);
  ge::CompileOptions harmless = {.io = given.io,
                                 .passes = {.optimization_switch = given.passes.optimization_switch,
                                            .explain = given.passes.explain,
                                            .require_fusion = given.passes.require_fusion}};
  harmless.io.insert_op_conf.clear();
  Compile(kImageModel, harmless);
}

void ReadAipp(std::string_view text) {
  Compile(kImageModel,
          {.io = {.input_shape = "x:-1,3,4,6", .insert_op_conf = TheScratch().File(text)}});
}

void ReadSwitches(std::string_view text) {
  const std::vector<std::string> names = {"First", "Second"};
  ge::PassSwitches({.fusion_switch_file = TheScratch().File(text)}, names).IsOn("First");
}

void ReadSingleOps(std::string_view text) {
  const std::string folder = TheScratch().folder() + "/oms";
  ge::CompileSingleOps(TheScratch().File(text), {}, folder);
  std::filesystem::remove_all(folder);
}

void ReadNpz(std::string_view bytes) {
  rt2::ReadZip(std::as_bytes(std::span(bytes)));  // AddressSanitizer cannot watch a mapped file.
  rt2::ReadNpz(TheScratch().File(bytes));
}

void Read(char kind, std::string_view rest) {
  if (kind == 't') ReadGraphText(rest);
  if (kind == 'g') ge::CompileToMemory(ge::GraphFile{TheScratch().File(rest)}, {});
  if (kind == 'f') ReadFlags(rest);
  if (kind == 'a') ReadAipp(rest);
  if (kind == 's') ReadSwitches(rest);
  if (kind == 'o') ReadSingleOps(rest);
  if (kind == 'n') rt2::ReadNpy(TheScratch().File(rest));
  if (kind == 'z') ReadNpz(rest);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return fuzz::MutateText(data, size, most, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    if (!input.empty()) Read(input.front(), input.substr(1));
  } catch (const rt2::Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}
