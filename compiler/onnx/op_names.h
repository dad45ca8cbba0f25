// Which op of the graph each ONNX op is. Import and export both read this one table.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "compiler/onnx/proto/model.h"

namespace ge::onnx {

enum class Direction : uint8_t { kBoth, kImport, kExport };

// An ONNX op has at most one row for import, and an op of the graph at most one for export. The two
// take the same inputs and attributes, unless a rule (rules/) or a form (export/forms.cc) converts.
struct OpName {
  std::string_view onnx;  // Empty if its form writes no one ONNX op.
  std::string_view op;    // What it usually becomes; empty if its rule leaves no node.
  Direction direction = Direction::kBoth;
  std::string_view domain = kDefaultDomain;
};

std::span<const OpName> OpNames();

}  // namespace ge::onnx
