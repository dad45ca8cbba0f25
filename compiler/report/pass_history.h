// Every version of a graph that the passes made, kept as the first and their journals.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "compiler/passes/pass_context.h"

namespace ge {

class PassHistory {
 public:
  // What one pass did. Version n + 1 is what change n makes of version n.
  struct Change {
    std::string pass;
    Journal journal;
    std::vector<Fusion> fusions;

    void ApplyTo(Graph& graph) const;
    void ApplyFirstFusionsTo(Graph& graph, size_t count) const;
  };

  explicit PassHistory(const Graph& first) : first_(first.Clone()) {}

  void Add(const PassContext& context);
  const std::vector<Change>& changes() const { return changes_; }
  std::unique_ptr<Graph> Version(size_t number) const;

 private:
  std::unique_ptr<Graph> first_;
  std::vector<Change> changes_;
};

}  // namespace ge
