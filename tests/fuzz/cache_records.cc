// Reads what a shared cache or a bundle may hold, and uses it as a compile would.
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cache/bundle.h"
#include "cache/entry/entry_generated.h"
#include "cache/entry/flat.h"
#include "cache/entry/packing.h"
#include "cache/entry/record.h"
#include "cache/manifest/dependency_checker.h"
#include "compiler/caching/details.h"
#include "compiler/custom_ops/custom_ops.h"
#include "compiler/lowering/om_writer.h"
#include "compiler/passes/pass_record.h"
#include "compiler/passes/pass_runner.h"
#include "tests/fuzz/cache_layers.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/text_mutator.h"

namespace fuzz {
namespace {

// Its paths are kept inside the scratch folder.
void CheckManifest(const cache::Manifest& manifest) {
  cache::DependencyChecker checker;
  checker.SetAnchor(kAnchor, TheScratch().folder());
  for (const cache::Dependency& dependency : manifest) {
    if (dependency.anchor.empty() || dependency.name.find("..") != std::string::npos) continue;
    checker.FirstChange({dependency});
  }
}

void ReadRecord(const std::string& bytes) {
  const cache::Record record = cache::DecodeRecord(kKey, bytes);
  cache::EncodeRecord(record, record);
  for (const cache::SealedEntry& entry : record) entry.Open();
}

void ReadEntry(const std::string& bytes) {
  CheckManifest(cache::SealedEntry(kKey, bytes, cache::Sha256(bytes), "").Open().manifest);
}

void ReadBody(const std::string& body) {
  flatbuffers::FlatBufferBuilder builder;
  const auto key = builder.CreateString(kKey.view());
  const auto packed = builder.CreateString(cache::Pack(body, {}));
  const std::vector blobs = {cache::fb::CreateBlob(builder, key, 1)};
  ReadEntry(cache::Finished(
      builder, cache::fb::CreateEntry(builder, key, packed, builder.CreateVector(blobs))));
}

void ReadBundle(const std::string& bytes) {
  const cache::Options options = {.folder = TheScratch().folder() + "/cache"};
  cache::ImportBundle(options, TheScratch().File(bytes));
  std::filesystem::remove_all(options.folder);
}

// The same bytes stand in for the weights that the journal points into.
void ReplayJournal(const std::string& bytes) {
  const std::unique_ptr<ge::Graph> graph = SampleGraph();
  const ge::ConstantTable constants(*graph);
  {
    ge::PassContext context(*graph, "pass");
    const auto replay = [&](ge::PassContext& same) {
      ge::ReplayPass({.journal = bytes, .weights = bytes}, constants, same);
    };
    ge::RunAndVerify(replay, context, ge::OnError::kThrow);
  }
  ge::OmBytes(*graph);
}

// Stands where the cache does, and answers each query with the next part.
class Answers final : public ge::PluginHost {
 public:
  explicit Answers(std::string_view parts) : parts_(rt2::Split(parts, '\0')) {}

  std::string Next() { return next_ < parts_.size() ? parts_[next_++] : ""; }

  std::vector<ge::Registrations> Load(const std::vector<ge::Plugin>& /*plugins*/) override {
    return {{.ops = Next()}};
  }
  void RunPass(const ge::Plugin& /*plugin*/, const ge::PassRegistration& /*pass*/,
               ge::PassContext& /*context*/) override {}
  std::string Query(const ge::Plugin& /*plugin*/, std::string_view /*subject*/,
                    std::string_view request) override {
    const auto [answer, is_new] = given_.try_emplace(std::string(request));
    if (is_new) answer->second = Next();
    return answer->second;
  }

 private:
  std::vector<std::string> parts_;
  size_t next_ = 0;
  std::map<std::string, std::string> given_;
};

void CompileWithAnswers(const std::string& parts) {
  Answers host(parts);
  const std::string text = host.Next();
  const std::vector<ge::Plugin> plugins = {{ge::Plugin::Kind::kOps, "ops.py"}};
  ge::CustomOps ops(host, plugins, host.Load(plugins), {});
  const std::unique_ptr<ge::Graph> graph = ge::ParseGraph(text);
  ge::Verify(*graph);
  ops.FinishImport(*graph, std::nullopt);
  ge::InferGraph(*graph);
  ge::OmBytes(*graph);
}

void Read(Layer layer, const std::string& bytes) {
  if (layer == Layer::kBundle) ReadBundle(bytes);
  if (layer == Layer::kRecord) ReadRecord(bytes);
  if (layer == Layer::kEntry) ReadEntry(bytes);
  if (layer == Layer::kPacked) cache::Unpack(bytes);
  if (layer == Layer::kBody) ReadBody(bytes);
  if (layer == Layer::kDetails) ge::DecodeDetails(bytes);
  if (layer == Layer::kImports) ge::DecodeRegistrations(bytes);
  if (layer == Layer::kJournal) ReplayJournal(bytes);
  if (layer == Layer::kOpAnswers) CompileWithAnswers(bytes);
}

}  // namespace
}  // namespace fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return fuzz::MutateText(data, size, most, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    if (size > 0) fuzz::Read(static_cast<fuzz::Layer>(data[0]), std::string(data + 1, data + size));
  } catch (const rt2::Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}
