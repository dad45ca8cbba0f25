// Loops and branches over tensors, sequences and optionals.
#pragma once

#include <functional>
#include <string_view>

#include "compiler/onnx/import/site.h"

namespace ge::onnx {

// One trip of a loop, inside its body.
struct Trip {
  Site site;
  Value* index;
  Value* condition;
  Bindings carried;
};

struct LoopForm {
  std::string_view body_name;
  Value* trips;      // May be absent.
  Value* condition;  // Without one, the body's is ignored.
  Bindings carried;
  // Returns the condition, the carried values and what is to be stacked. It may be called again.
  std::function<Bindings(const Trip&)> body;
};

// Returns the carried values and the stacks. A short loop is unrolled if that leaves a plain graph.
Bindings AddLoop(const Site& site, const LoopForm& loop);

struct Branch {
  std::string_view name;
  std::function<Bindings(const Site&)> body;
};

Bindings AddIf(const Site& site, Value* condition, const Branch& then, const Branch& otherwise);

}  // namespace ge::onnx
