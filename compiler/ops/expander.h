#pragma once

#include <vector>

#include "compiler/ops/builder.h"

namespace ge {

// Replaces each composite that is added with its expansion, at any depth.
class Expander : public Builder {
 public:
  // `stays` names the composites that are left whole.
  explicit Expander(Graph& graph, bool (*stays)(const Node&) = nullptr)
      : Builder(graph), stays_(stays) {}

  std::vector<Value*> Replace(Node& node);  // Whatever `stays` says of it.

 protected:
  std::vector<Value*> Finish(Node& node) override;

 private:
  bool (*stays_)(const Node&);
};

}  // namespace ge
