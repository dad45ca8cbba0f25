#include "compiler/onnx/import/rule.h"

#include <functional>
#include <unordered_map>
#include <utility>

#include "compiler/onnx/op_names.h"

namespace ge::onnx {
namespace {

using Key = std::pair<std::string_view, std::string_view>;  // Domain and type.
struct HashOfType {
  size_t operator()(const Key& key) const { return std::hash<std::string_view>()(key.second); }
};
using Table = std::unordered_map<Key, OpImport, HashOfType>;

const ImportRules* rule_files = nullptr;

Table MakeTable() {
  Table table;
  for (const OpName& name : OpNames()) {
    if (name.direction != Direction::kExport) table[{name.domain, name.onnx}] = {name.op};
  }
  for (const ImportRules* file = rule_files; file != nullptr; file = file->next) {
    for (const Rule& rule : file->define()) table.at({rule.domain, rule.type}).rule = rule.import;
  }
  return table;
}

}  // namespace

ImportRules::ImportRules(std::vector<Rule> (*define)()) noexcept
    : define(define), next(std::exchange(rule_files, this)) {}

const OpImport* FindImport(std::string_view domain, std::string_view type) {
  static const Table table = MakeTable();
  const auto found = table.find({domain, type});
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace ge::onnx
