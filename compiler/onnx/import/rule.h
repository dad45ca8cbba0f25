// How each ONNX op enters the graph.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/onnx/import/node_import.h"

namespace ge::onnx {

// An op needs a rule if its inputs or attributes differ from those of its op in op_names.cc.
struct Rule {
  std::string_view type;
  void (*import)(NodeImport&);
  std::string_view domain = kDefaultDomain;
};

// Each file of rules defines one of these: `const ImportRules kRules(MathRules);`. The function
// runs at the first import.
struct ImportRules {
  explicit ImportRules(std::vector<Rule> (*define)()) noexcept;

  std::vector<Rule> (*define)();
  const ImportRules* next;
};

struct OpImport {
  std::string_view target;
  void (*rule)(NodeImport&) = nullptr;
};

const OpImport* FindImport(std::string_view domain, std::string_view type);  // Null if unsupported.

}  // namespace ge::onnx
