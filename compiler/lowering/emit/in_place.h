// Updates in place, by which a trip of a Loop costs what it touches and not what it carries.
//
// A graph owns the variables of its carried values, and of the results of its Ifs and Loops. The
// last reader of a value in such a buffer may take it over: a scatter writes into it, a Concat
// appends to it, an If hands it to its branches, and a Loop or an output swaps it for its own.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/emit/chain.h"
#include "compiler/lowering/plan/view.h"

namespace ge {

bool IsScatter(const Node& node);

// The input that this result of an If or Loop always is, if any.
std::optional<size_t> PassedPort(const Value& result);

// By node id: whether the node is likely to take over the variable of one of `owned_inputs`.
// Empty if there are none of those.
std::vector<bool> FindUpdates(const Graph& graph, std::span<const size_t> owned_inputs);

// The buffers that one graph may overwrite, and the values that lie in them.
class OwnedBuffers {
 public:
  struct Resident {
    const Value* value;
    size_t last_turn;  // That of its last reader.
  };
  struct Buffer {
    // Set for a variable: no view of it reaches further. A temporary can neither grow nor swap.
    std::optional<Expr> reserved_bytes;
    std::vector<Resident> residents;
  };

  // A node's turn is the number of its chain.
  void SetSchedule(const Graph& graph, std::span<const Chain> chains);

  void AddVariable(const View& contents) { buffers_[contents.buffer] = {contents.ByteCount(), {}}; }
  void AddTemporary(BufferId buffer) { buffers_[buffer] = {}; }
  void NoteView(const Value& value, const View& view);
  Buffer* Find(BufferId buffer);  // Null if it is not owned.
  // Whether the view is dense and row-major, from the start of a variable.
  bool StartsVariable(const View& view) const;

  // Whether the value has a reader after `node`, or at another port of it.
  bool IsStillNeeded(const Resident& resident, const Node& node, size_t port) const;

 private:
  std::vector<size_t> turns_;  // By node id.
  std::unordered_map<BufferId, Buffer> buffers_;
};

}  // namespace ge
