#include "compiler/caching/details.h"

#include <cstring>

#include "cache/entry/flat.h"
#include "compiler/caching/details_generated.h"

namespace ge {
namespace {

namespace stored = fb::caching;
using flatbuffers::FlatBufferBuilder;

// One table for each item. Within `add`, strings must be added in statements of their own, since
// the order of arguments differs between compilers.
template <class Items, class Add>
auto AddTables(FlatBufferBuilder& builder, const Items& items, Add add) {
  std::vector<decltype(add(*items.begin()))> tables;
  for (const auto& item : items) tables.push_back(add(item));
  return builder.CreateVector(tables);
}

auto AddPairs(FlatBufferBuilder& builder, const StringMap& pairs) {
  return AddTables(builder, pairs, [&](const auto& pair) {
    const auto key = builder.CreateString(pair.first);
    return stored::CreatePair(builder, key, builder.CreateString(pair.second));
  });
}

StringMap ReadPairs(const flatbuffers::Vector<flatbuffers::Offset<stored::Pair>>& list) {
  StringMap pairs;
  for (const stored::Pair* pair : list) pairs[pair->key()->str()] = pair->value()->str();
  return pairs;
}

[[noreturn]] void ThrowMalformed() { throw rt2::Error(rt2::Code::kIo, "an entry is malformed"); }

}  // namespace

std::string Encode(const CallbackDetails& details) {
  FlatBufferBuilder builder;
  const auto printed = AddTables(builder, details.printed, [&](const Printed& piece) {
    return stored::CreatePrinted(builder, piece.to_stderr, builder.CreateString(piece.bytes));
  });
  const auto constants = AddPairs(builder, details.constants);
  const auto options = AddPairs(builder, details.options);
  const auto answers = AddPairs(builder, details.answers);
  return cache::Finished(builder, stored::CreateDetails(builder, details.seconds, printed,
                                                        constants, options, answers));
}

CallbackDetails DecodeDetails(const std::string& bytes) {
  const auto& root = cache::VerifiedRoot<stored::Details>(bytes);
  CallbackDetails details = {.seconds = root.seconds(),
                             .constants = ReadPairs(*root.constants()),
                             .options = ReadPairs(*root.options()),
                             .answers = ReadPairs(*root.answers())};
  for (const stored::Printed* piece : *root.printed()) {
    details.printed.push_back({piece->to_stderr(), piece->bytes()->str()});
  }
  return details;
}

std::string Encode(const std::vector<Registrations>& plugins) {
  FlatBufferBuilder builder;
  const auto add_pass = [&](const PassRegistration& pass) {
    return stored::CreatePass(builder, builder.CreateString(pass.name),
                              static_cast<uint8_t>(pass.stage), pass.cacheable);
  };
  const auto imports = AddTables(builder, plugins, [&](const Registrations& plugin) {
    const auto passes = AddTables(builder, plugin.passes, add_pass);
    return stored::CreateImport(builder, passes, builder.CreateString(plugin.ops));
  });
  return cache::Finished(builder, stored::CreateImports(builder, imports));
}

std::vector<Registrations> DecodeRegistrations(const std::string& bytes) {
  std::vector<Registrations> plugins;
  for (const stored::Import* plugin : *cache::VerifiedRoot<stored::Imports>(bytes).plugins()) {
    plugins.push_back({.ops = plugin->ops()->str()});
    for (const stored::Pass* pass : *plugin->passes()) {
      const auto stage = static_cast<PassStage>(pass->stage());
      if (stage > PassStage::kAfterOriginGraphOptimize) ThrowMalformed();
      plugins.back().passes.push_back({pass->name()->str(), stage, pass->cacheable()});
    }
  }
  return plugins;
}

// The weights, the journal, and the size of the weights. They come first to stay where they are.
std::string Encode(PassRecord record) {
  const uint64_t size = record.weights.size();
  record.weights.append(record.journal).append(reinterpret_cast<const char*>(&size), sizeof(size));
  return std::move(record.weights);
}

PassRecord DecodePassRecord(std::string bytes) {
  uint64_t size = 0;
  if (bytes.size() < sizeof(size)) ThrowMalformed();
  const size_t end = bytes.size() - sizeof(size);
  std::memcpy(&size, &bytes[end], sizeof(size));
  if (size > end) ThrowMalformed();
  std::string journal = bytes.substr(size, end - size);
  bytes.resize(size);
  return {.journal = std::move(journal), .weights = std::move(bytes)};
}

}  // namespace ge
