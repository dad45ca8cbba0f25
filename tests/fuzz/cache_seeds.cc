// cache_seeds FOLDER writes one input of each binary layer, for fuzz_cache_records.
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/bundle.h"
#include "cache/entry/entry_generated.h"
#include "cache/entry/flat.h"
#include "cache/entry/packing.h"
#include "cache/entry/record.h"
#include "cache/local/local_store.h"
#include "compiler/caching/details.h"
#include "compiler/passes/pass_record.h"
#include "runtime_rt2/base/file.h"
#include "tests/fuzz/cache_layers.h"
#include "tests/fuzz/scratch.h"

namespace fuzz {
namespace {

using cache::Dependency;

std::string Details() {
  return Encode(ge::CallbackDetails{.seconds = 0.5,
                                    .printed = {{false, "out"}, {true, "error"}},
                                    .constants = {{"0", "checksum"}},
                                    .options = {{"ge.socVersion", "digest"}},
                                    .answers = {{"digest", "{}"}}});
}

std::string Imports() {
  const ge::Registrations registrations = {{{"Fuse", ge::PassStage::kAfterInferShape}}, "[]"};
  return Encode(std::vector{registrations});
}

// Every kind of dependency, a variable's value to encrypt with, and a payload that needs a blob.
cache::Entry SampleEntry() {
  cache::Entry entry;
  for (uint8_t kind = 0; kind <= static_cast<uint8_t>(Dependency::kLastKind); ++kind) {
    entry.manifest.insert({static_cast<Dependency::Kind>(kind), kAnchor, "input", "st_size"});
  }
  entry.manifest.insert({Dependency::Kind::kEnvironment, "", "PATH"});
  entry.answers[kKey] = {Details(), "in " + rt2::Environment("PATH")};
  entry.answers[cache::Sha256("large")] = {"", std::string(size_t{1} << 19U, 'w')};
  return entry;
}

std::string Bundle(const std::vector<cache::Item>& items) {
  const cache::Options options = {.folder = TheScratch().folder() + "/cache"};
  cache::LocalStore(options.folder, options.max_bytes, true).Put(items);
  const std::string path = TheScratch().folder() + "/bundle";
  cache::ExportBundle(options, path);
  return std::string(rt2::MappedFile(path).text());
}

// Every kind of edit.
std::string Journal() {
  const std::unique_ptr<ge::Graph> graph = SampleGraph();
  const ge::ConstantTable constants(*graph);
  ge::PassContext context(*graph, "pass");
  ge::Rewriter& rewriter = context.rewriter();
  ge::Node* relu = &graph->outputs()[0]->producer();
  ge::Node& branch = relu->input(0)->producer();
  ge::NodeSpec copy = CopyOf(branch);
  copy.inputs = {branch.input(0), branch.input(1)};
  ge::Value* scale = rewriter.AddConst(
      *graph, ge::Tensor::FromFloats(ge::DataType::kFloat, {2}, std::vector<double>{1, 2}));
  ge::Node* product =
      &rewriter.AddOp(*graph, "Mul", {rewriter.AddNode(*graph, std::move(copy)).output(), scale})
           ->producer();
  rewriter.ReplaceUses(*relu->output(), *product->output());
  context.ReportFuse({&relu, 1}, {&product, 1});
  context.ReportMiss({.node = "h", .reason = "declined"});
  rewriter.AddControlEdge(branch, *product);
  rewriter.SetAttr(*product, "_note", ge::Ints{1, 2});
  rewriter.SetAttr(*graph, "_weight", constants.tensors().front());
  rewriter.SetType(*product->output(), relu->output()->type());
  rewriter.SetName(*product->output(), "product");
  const ge::Expr rows = relu->output()->dims().front();
  rewriter.AddCheck(*graph, {Less(rows * 3 + 1, 100), {"too many rows: "}, {rows}});
  rewriter.AddOp(branch.subgraph(0), "Tanh", {branch.subgraph(0).outputs()[0]});
  rewriter.RemoveNode(*relu);
  return RecordPass(context, constants).journal;
}

void WriteSeeds(const std::string& folder) {
  const auto write = [&](Layer layer, std::string_view bytes) {
    const std::string letter(1, static_cast<char>(layer));
    rt2::WriteFileAtomically(folder + "/layer-" + letter, letter + std::string(bytes));
  };
  std::vector<cache::Item> items;
  const cache::SealedEntry sealed(kKey, SampleEntry(), {}, items);
  items.push_back({{cache::ItemKind::kRecord, kKey}, cache::EncodeRecord({sealed})});
  const std::string packed = cache::VerifiedRoot<cache::fb::Entry>(sealed.bytes()).body()->str();
  write(Layer::kBundle, Bundle(items));
  write(Layer::kRecord, items.back().bytes);
  write(Layer::kEntry, sealed.bytes());
  write(Layer::kPacked, packed);
  write(Layer::kBody, cache::Unpack(packed));
  write(Layer::kDetails, Details());
  write(Layer::kImports, Imports());
  write(Layer::kJournal, Journal());
}

}  // namespace
}  // namespace fuzz

int main(int count, char** words) try {
  if (count != 2) return 2;
  fuzz::WriteSeeds(words[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
