#include "compiler/caching/details.h"

#include <cstdio>

#include "cache/entry/flat.h"
#include "compiler/caching/details_generated.h"

namespace ge {
namespace {

namespace stored = fb::caching;
using cache::AddBytes;
using cache::Digest;
using cache::View;
using flatbuffers::FlatBufferBuilder;

// One table for each item. Within `add`, strings must be added in statements of their own, since
// the order of arguments differs between compilers.
template <class Items, class Add>
auto AddTables(FlatBufferBuilder& builder, const Items& items, Add add) {
  std::vector<decltype(add(*items.begin()))> tables;
  for (const auto& item : items) tables.push_back(add(item));
  return builder.CreateVector(tables);
}

std::vector<std::string> Strings(
    const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>& list) {
  std::vector<std::string> strings;
  for (const flatbuffers::String* text : list) strings.push_back(text->str());
  return strings;
}

}  // namespace

Digest CallbackDetails::DigestOfReads() const {
  cache::Hasher hasher;
  hasher.Add(constants.size()).Add(options.size());
  for (const auto& [id, checksum] : constants) hasher.Add(id).Add(checksum);
  for (const auto& [key, value] : options) hasher.Add(key).Add(value);
  for (const NestedQuery& query : queries) hasher.Add(query.answer);
  return hasher.Finish();
}

std::string Encode(const CallbackDetails& details) {
  FlatBufferBuilder builder;
  const auto printed = AddTables(builder, details.printed, [&](const Printed& piece) {
    return stored::CreatePrinted(builder, piece.to_stderr, AddBytes(builder, piece.bytes));
  });
  const auto shared_names = builder.CreateVectorOfStrings(details.shared_names);
  const auto constants = AddTables(builder, details.constants, [&](const auto& read) {
    return stored::CreateConstantRead(builder, read.first, AddBytes(builder, read.second));
  });
  const auto options = AddTables(builder, details.options, [&](const auto& read) {
    const auto key = AddBytes(builder, read.first);
    return stored::CreateOptionRead(builder, key, AddBytes(builder, read.second.view()));
  });
  const auto queries = AddTables(builder, details.queries, [&](const NestedQuery& query) {
    const auto subject = AddBytes(builder, query.subject);
    const auto request = AddBytes(builder, query.request);
    return stored::CreateNestedQuery(builder, query.plugin, subject, request,
                                     AddBytes(builder, query.answer.view()));
  });
  return cache::Finished(builder, stored::CreateDetails(builder, details.seconds, printed,
                                                        shared_names, constants, options, queries));
}

CallbackDetails DecodeDetails(const std::string& bytes) {
  const auto& root = cache::VerifiedRoot<stored::Details>(bytes);
  CallbackDetails details{.seconds = root.seconds(), .shared_names = Strings(*root.shared_names())};
  for (const stored::Printed* piece : *root.printed()) {
    details.printed.push_back({piece->to_stderr(), piece->bytes()->str()});
  }
  for (const stored::ConstantRead* read : *root.constants()) {
    details.constants[read->id()] = read->checksum()->str();
  }
  for (const stored::OptionRead* read : *root.options()) {
    details.options[read->key()->str()] = Digest::FromBytes(View(read->value_digest()));
  }
  for (const stored::NestedQuery* query : *root.queries()) {
    details.queries.push_back({query->plugin(), query->subject()->str(), query->request()->str(),
                               Digest::FromBytes(View(query->answer_digest()))});
  }
  return details;
}

void PrintAgain(const std::vector<Printed>& printed) {
  for (const Printed& piece : printed) {
    std::FILE* stream = piece.to_stderr ? stderr : stdout;
    std::fwrite(piece.bytes.data(), 1, piece.bytes.size(), stream);
    std::fflush(stream);
  }
}

std::string Encode(const ImportResults& results) {
  FlatBufferBuilder builder;
  const auto add_pass = [&](const PassRegistration& pass) {
    return stored::CreatePass(builder, AddBytes(builder, pass.name),
                              static_cast<uint8_t>(pass.stage), pass.cacheable);
  };
  const auto plugins = AddTables(builder, results.plugins, [&](const ImportResult& result) {
    const auto passes = AddTables(builder, result.registrations.passes, add_pass);
    const auto ops = AddBytes(builder, result.registrations.ops);
    const auto shared_names = builder.CreateVectorOfStrings(result.shared_names);
    return stored::CreateImport(builder, passes, ops, shared_names,
                                AddBytes(builder, result.files.view()));
  });
  return cache::Finished(
      builder, stored::CreateImports(builder, plugins, AddBytes(builder, results.search_path)));
}

ImportResults DecodeImportResults(const std::string& bytes) {
  const auto& root = cache::VerifiedRoot<stored::Imports>(bytes);
  ImportResults results{.search_path = root.search_path()->str()};
  for (const stored::Import* plugin : *root.plugins()) {
    Registrations registrations{.ops = plugin->ops()->str()};
    for (const stored::Pass* pass : *plugin->passes()) {
      if (pass->stage() > static_cast<uint8_t>(PassStage::kAfterOriginGraphOptimize)) {
        throw rt2::Error(rt2::Code::kIo, "an entry is malformed");
      }
      registrations.passes.push_back(
          {pass->name()->str(), static_cast<PassStage>(pass->stage()), pass->cacheable()});
    }
    results.plugins.push_back({std::move(registrations), Strings(*plugin->shared_names()),
                               Digest::FromBytes(View(plugin->files_digest()))});
  }
  return results;
}

}  // namespace ge
