#include "compiler/driver/kept_nodes.h"

#include <vector>

#include "compiler/ir/text_file.h"
#include "runtime_rt2/base/error.h"

namespace ge {

KeptNodes::KeptNodes(const std::string& path) : flag_("--keep_dtype=" + path) {
  if (path.empty()) return;
  for (const std::string& line : rt2::Split(ReadTextFile(path, flag_), '\n')) {
    const std::string_view name = rt2::Trim(line);
    if (!name.empty() && !name.starts_with('#')) listed_.emplace(name);
  }
}

void KeptNodes::NoteNames(Graph& graph) {
  if (listed_.empty()) return;
  for (const Graph* part : WithSubgraphs(graph)) {
    for (const Node* node : part->Nodes()) known_.insert(node->name());
  }
}

const std::set<std::string>& KeptNodes::Checked() const {
  for (const std::string& name : listed_) {
    if (known_.contains(name)) continue;
    throw rt2::Error(rt2::Code::kInvalidArgument, "{}: the model has no node '{}'{}", flag_, name,
                     rt2::Suggestion(name, std::vector(known_.begin(), known_.end())));
  }
  return listed_;
}

}  // namespace ge
