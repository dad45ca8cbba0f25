// Which tensors of an image model cross memory as bytes: those around its 8-bit convolutions, and
// those of the sums, activations and pools that lead from one to the next.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "compiler/budget/choice.h"
#include "compiler/budget/measure.h"
#include "compiler/budget/product.h"

namespace ge {

struct ByteTensor {
  const Value* value;
  std::vector<QuantizerPair::Reader> readers;  // Those that get it rounded.
  size_t family;  // Tensors that only select from one another have the same, and share a range.
  // Its readers hardly tell a value beyond these from the limit, so its range need go no further.
  Interval limits;
};

// In running order. Fewer `products` give some of the same tensors, and no others. An NPU's tools
// want each op `enclosed` in quantisers, which on a CPU would only add error.
std::vector<ByteTensor> FindByteTensors(const Graph& graph,
                                        std::span<const ConstantProduct* const> products,
                                        const std::set<std::string>& kept_nodes, bool enclosed);

}  // namespace ge
