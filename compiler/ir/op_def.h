// An op's one definition, which the verifier, inference, lowering, ge.es and the docs all read.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

class Expansion;
class Inference;

struct PortDef {
  enum class Arity : uint8_t { kRequired, kOptional, kDynamic };

  PortDef(const char* spelling);  // "x", "bias?" (optional) or "parts*" (dynamic).
  PortDef(std::string name, Arity arity) : name(std::move(name)), arity(arity) {}

  std::string name;
  Arity arity;
};

struct AttrDef {
  AttrDef(std::string name, AttrType type);  // Required.
  AttrDef(std::string name, Attr default_value);
  static AttrDef Optional(std::string name, AttrType type);  // Its absence has a meaning.

  std::string name;
  AttrType type;
  std::optional<Attr> default_value;
  bool may_be_absent = false;
};

// A core op has `infer`, and a lowering in compiler/lowering. A composite has `expand`, from which
// its types follow unless it has `infer` as well.
struct OpDef {
  std::string name;
  std::string doc;
  std::vector<PortDef> inputs;
  std::vector<PortDef> outputs = {"y"};
  std::vector<AttrDef> attrs;
  std::vector<std::string> subgraphs;
  bool commutative = false;       // In its two inputs.
  bool has_side_effects = false;  // Never folded, merged or removed; such nodes keep their order.
  bool internal = false;          // Made by expansions and lowering only; users never see it.

  std::function<void(Inference&)> infer;
  // Returns one value for each of the node's outputs.
  std::function<std::vector<Value*>(Expansion&)> expand;
  // For a core op whose unusual forms are composite: says whether this node is one of those.
  std::function<bool(const Node&)> expand_if;

  // Set for a user's op; compiler/custom_ops knows what it points to.
  std::shared_ptr<const void> custom;

  const AttrDef* FindAttr(std::string_view key) const;
};

bool IsComposite(const Node& node);

// The node's ports that one port of its schema stands for. A node with several dynamic ports on a
// side states how many each port of the schema has, in the attribute kInputCounts or kOutputCounts.
struct PortRange {
  size_t first;
  size_t count;
};
std::vector<PortRange> InputRanges(const Node& node);
std::vector<PortRange> OutputRanges(const Node& node);
inline constexpr std::string_view kInputCounts = "_input_counts";
inline constexpr std::string_view kOutputCounts = "_output_counts";

// Every op of this process, built in or custom. Thread-safe. Nodes share their definitions, so a
// graph outlives the removal of an op that it uses.
class OperatorFactory {
 public:
  static std::shared_ptr<const OpDef> Find(std::string_view name);  // Null if there is none.
  static std::shared_ptr<const OpDef> Get(std::string_view name);   // Throws, with a suggestion.
  static std::vector<std::shared_ptr<const OpDef>> All();           // By name.
  static void Register(std::shared_ptr<const OpDef> def);           // Throws if the name is taken.
  static void Unregister(std::string_view name);
};

// Each file of built-in ops defines one of these: `const BuiltinOps kOps(ShapeOps);`. The function
// runs when the factory is first used.
struct BuiltinOps {
  explicit BuiltinOps(std::vector<OpDef> (*define)()) noexcept;

  std::vector<OpDef> (*define)();
  const BuiltinOps* next;
};

}  // namespace ge
