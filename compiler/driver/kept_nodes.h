#pragma once

#include <set>
#include <string>

#include "compiler/ir/graph.h"

namespace ge {

// The nodes that --keep_dtype lists.
class KeptNodes {
 public:
  explicit KeptNodes(const std::string& path);  // An empty path lists none.

  // A listed name may be that of any node of a graph that was noted.
  void NoteNames(Graph& graph);
  // Throws Error(kInvalidArgument) for a name that is not.
  const std::set<std::string>& Checked() const;

 private:
  std::string flag_;
  std::set<std::string> listed_;
  std::set<std::string> known_;
};

}  // namespace ge
