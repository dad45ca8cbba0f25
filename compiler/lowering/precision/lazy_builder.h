#pragma once

#include <optional>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// A builder must first index its graph, and in most graphs the stage has no need of one.
class LazyBuilder {
 public:
  LazyBuilder(Graph& graph, CoreContext& context) : graph_(graph), context_(context) {}

  Graph& graph() const { return graph_; }
  CoreContext& context() const { return context_; }

  CoreBuilder& operator*() { return builder_ ? *builder_ : builder_.emplace(graph_, context_); }
  CoreBuilder* operator->() { return &**this; }

  void RemoveDeadNodes() {
    if (builder_) builder_->RemoveDeadNodes();
  }

 private:
  Graph& graph_;
  CoreContext& context_;
  std::optional<CoreBuilder> builder_;
};

}  // namespace ge
