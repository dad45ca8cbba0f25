#include "atc/cache_command.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "cache/base/system.h"
#include "cache/bundle.h"
#include "cache/entry/signing.h"
#include "cache/local/database.h"
#include "cache/local/folder.h"
#include "cache/local/local_store.h"
#include "compiler/driver/options.h"
#include "runtime_rt2/base/error.h"

namespace atc {
namespace {

namespace fs = std::filesystem;

using ge::PrintLine;
using rt2::Code;
using rt2::Error;
using rt2::Text;

constexpr std::string_view kUsage =
    R"(atc cache stats          the local cache's size, hits and misses
atc cache clear          empty it
atc cache export FILE    write its entries to a bundle; --share_weights includes computed weights
atc cache import FILE    add a bundle's entries; --cache_trust_key=A:B admits only signed ones
atc cache keygen NAME    write a signing key to NAME.key and its public key to NAME.pub
They take --cache_dir=DIR and --cache_max_size=SIZE, as a compile does.)";

std::string Megabytes(uint64_t bytes) {
  return Text("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

std::string Entries(size_t count) { return Text("{} {}", count, count == 1 ? "entry" : "entries"); }

// Not the locks and workplaces beside them, which a compile may be using.
std::vector<fs::path> OmsOfSessions(const cache::Options& options) {
  const fs::path folder = cache::SessionsFolderIn(options.folder);
  std::vector<fs::path> oms;
  std::error_code problem;
  if (!fs::is_directory(fs::symlink_status(folder, problem))) return oms;
  const fs::directory_iterator entries(folder, problem);
  if (problem) cache::ThrowSystemError("read", folder, problem.value());
  for (const fs::directory_entry& entry : entries) {
    if (entry.path().extension() == ".om") oms.push_back(entry.path());
  }
  return oms;
}

void Stats(const cache::Options& options, const std::string& /*operand*/) {
  const cache::LocalStore store(options.folder, options.max_bytes, false);
  const auto sizes = store.Sizes();
  const auto count = [&](cache::ItemKind kind) {
    return std::count_if(sizes.begin(), sizes.end(),
                         [&](const auto& item) { return item.first.kind == kind; });
  };
  const cache::Counters total = store.OpenUsage().Total();
  PrintLine(Text("Folder:         {}", store.folder()));
  PrintLine(Text("Size:           {} of {}", Megabytes(store.bytes_on_disk()),
                 Megabytes(options.max_bytes)));
  PrintLine(Text("Keys:           {}", count(cache::ItemKind::kRecord)));
  PrintLine(Text("Large results:  {}", count(cache::ItemKind::kBlob)));
  if (const std::vector<fs::path> oms = OmsOfSessions(options); !oms.empty()) {
    uint64_t bytes = 0;
    for (const fs::path& om : oms) bytes += cache::FileSize(om);
    PrintLine(Text("Sessions' OMs:  {}, in another {}", oms.size(), Megabytes(bytes)));
  }
  PrintLine(Text("Hits:           {}", total.hits));
  PrintLine(Text("Misses:         {}", total.misses));
  PrintLine(Text("Time saved:     {:.1f} s", static_cast<double>(total.saved_microseconds) / 1e6));
}

void Clear(const cache::Options& options, const std::string& /*operand*/) {
  const cache::LocalStore store(options.folder, options.max_bytes, true);
  store.Clear();
  for (const fs::path& om : OmsOfSessions(options)) {
    std::error_code problem;
    fs::remove(fs::path(om).replace_extension(".receipt"), problem);
    fs::remove(om, problem);
    if (problem) cache::ThrowSystemError("remove", om, problem.value());
  }
  PrintLine(Text("Cleared the cache in {}.", store.folder()));
}

void Export(const cache::Options& options, const std::string& path) {
  const cache::BundleCounts counts = cache::ExportBundle(options, path);
  PrintLine(Text("Exported {} to {}.", Entries(counts.entries), path));
  if (counts.left_out > 0) {
    PrintLine(Text("Left out {} with computed weights; --share_weights includes them.",
                   Entries(counts.left_out)));
  }
}

void Import(const cache::Options& options, const std::string& path) {
  const cache::BundleCounts counts = cache::ImportBundle(options, path);
  PrintLine(Text("Imported {} from {}.", Entries(counts.entries), path));
  if (counts.left_out > 0) {
    PrintLine(Text("Refused {} that no trusted key signed.", Entries(counts.left_out)));
  }
}

void Keygen(const cache::Options& /*options*/, const std::string& name) {
  cache::GenerateKeyPair(name + ".key", name + ".pub");
  PrintLine(Text("Writers pass --cache_sign_key={}.key, which must stay secret.", name));
  PrintLine(Text("Readers pass --cache_trust_key={}.pub.", name));
}

struct Command {
  std::string_view name;
  bool takes_operand;
  void (*run)(const cache::Options& options, const std::string& operand);
};

constexpr std::array kCommands = {Command{"stats", false, Stats}, Command{"clear", false, Clear},
                                  Command{"export", true, Export}, Command{"import", true, Import},
                                  Command{"keygen", true, Keygen}};

[[noreturn]] void RefuseUsage(const std::string& problem) {
  throw Error(Code::kInvalidArgument, "{}. Use:\n{}", problem, kUsage);
}

// Sets the flag at `next`, in either of its forms, and moves past it.
void TakeFlag(const std::vector<std::string>& arguments, size_t& next,
              ge::CompileOptions& options) {
  const std::string& flag = arguments[next++];
  const size_t equals = flag.find('=');
  const std::string name = flag.substr(2, equals - 2);
  const auto defs = ge::OptionDefs();
  const auto def = std::find_if(defs.begin(), defs.end(), [&](const ge::OptionDef& known) {
    return known.name == name && known.group == "Cache";
  });
  if (def == defs.end()) RefuseUsage(Text("atc cache has no flag --{}", name));
  std::string value = equals == std::string::npos ? "" : flag.substr(equals + 1);
  if (equals == std::string::npos && def->takes == ge::OptionDef::Takes::kValue) {
    if (next == arguments.size()) RefuseUsage(Text("--{} needs a value", name));
    value = arguments[next++];
  }
  ge::SetOption(options, name, value);
}

}  // namespace

void RunCacheCommand(const std::vector<std::string>& arguments) {
  ge::CompileOptions options;
  std::vector<std::string> words;
  for (size_t next = 0; next < arguments.size();) {
    if (arguments[next] == "--help" || arguments[next] == "-h") return PrintLine(kUsage);
    if (arguments[next].starts_with("--")) {
      TakeFlag(arguments, next, options);
    } else {
      words.push_back(arguments[next++]);
    }
  }
  if (words.empty()) RefuseUsage("atc cache needs a command");
  const auto* command = std::find_if(kCommands.begin(), kCommands.end(),
                                     [&](const Command& known) { return known.name == words[0]; });
  if (command == kCommands.end()) RefuseUsage(Text("atc cache has no command '{}'", words[0]));
  if (words.size() != (command->takes_operand ? 2 : 1)) {
    RefuseUsage(Text("atc cache {} takes {}", words[0],
                     command->takes_operand ? "one name" : "only flags"));
  }
  command->run(cache::ParseOptions(options.cache), words.back());
}

}  // namespace atc
