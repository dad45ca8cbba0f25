// What the cache keeps about a callback beside its result. Decoding throws for damage.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cache/digest.h"
#include "compiler/plugins/plugin_host.h"

namespace ge {

struct Printed {
  bool to_stderr;
  std::string bytes;
};

// A query that inference made on a hook's behalf.
struct NestedQuery {
  uint32_t plugin;
  std::string subject;
  std::string request;
  cache::Digest answer;
};

struct CallbackDetails {
  double seconds = 0;
  std::vector<Printed> printed;
  std::vector<std::string> shared_names;  // Of the users' modules that it began to use.

  // What it learned from the compiler rather than from the machine, as digests.
  std::map<uint32_t, std::string> constants;     // By id in the ConstantTable.
  std::map<std::string, cache::Digest> options;  // Unset ones too.
  std::vector<NestedQuery> queries;

  cache::Digest DigestOfReads() const;
};

std::string Encode(const CallbackDetails& details);
CallbackDetails DecodeDetails(const std::string& bytes);

void PrintAgain(const std::vector<Printed>& printed);

struct ImportResult {
  Registrations registrations;
  std::vector<std::string> shared_names;
  // Of the names of the files that it read. Another plug-in can change those through sys.path.
  cache::Digest files;
};

struct ImportResults {
  std::vector<ImportResult> plugins;
  std::string search_path;  // sys.path as the imports left it, by anchors.
};

std::string Encode(const ImportResults& results);
ImportResults DecodeImportResults(const std::string& bytes);

}  // namespace ge
