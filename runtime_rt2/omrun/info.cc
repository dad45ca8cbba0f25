#include "runtime_rt2/omrun/info.h"

#include <span>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/executor/signature.h"
#include "runtime_rt2/format/loader.h"
#include "runtime_rt2/format/metadata.h"
#include "runtime_rt2/format/summary.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

std::vector<std::string> Describe(std::span<const std::byte> file) {
  const OmSections sections = SplitOm(file);
  ThreadPool pool(1);
  VerifyOmChecksum(file, pool);
  const VerifiedPlan verified = LoadPlan(sections);
  const Signature signature(*verified.plan);
  std::vector<std::string> lines;
  for (const TensorInfo& input : signature.inputs())
    lines.push_back(Text("input  {}: {}", input.name, input.TypeText()));
  for (const TensorInfo& input : signature.optional_inputs())
    lines.push_back(Text("input  {}: {}, optional", input.name, input.TypeText()));
  for (const TensorInfo& output : signature.outputs())
    lines.push_back(Text("output {}: {}", output.name, output.TypeText()));
  for (const TensorInfo& state : signature.states())
    lines.push_back(Text("state  {}: {}", state.name, state.TypeText()));
  for (std::string& line : FormatSummary(sections.version, *verified.plan))
    lines.push_back(std::move(line));
  for (const auto& [name, value] : ReadMetadata(*verified.plan).Entries())
    lines.push_back(MetadataLine(name, value));
  return lines;
}

}  // namespace

std::vector<std::string> InfoLines(const std::string& path) {
  const MappedFile file(path);
  try {
    return Describe(file.bytes());
  } catch (const Error& error) {
    throw Error(error.code(), "cannot load '{}': {}", path, error.what());
  }
}

}  // namespace rt2
