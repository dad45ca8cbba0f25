#include "runtime_rt2/api/tensor.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "runtime_rt2/base/text.h"

namespace rt2 {
namespace {

std::string DimText(const DimInfo& dim) {
  if (dim.size() >= 0) return std::to_string(dim.size());
  if (dim.max >= 0) return Text("{}~{}", dim.min, dim.max);
  if (dim.min > 0) return Text("{}~", dim.min);
  return dim.name.empty() ? "?" : dim.name;
}

}  // namespace

std::string TensorInfo::TypeText() const {
  // The formula for an output's size can fill pages. The longest give way until the rest fit a
  // line.
  constexpr size_t kMostBytes = 80;
  std::vector<std::string> sizes;
  std::vector<size_t> named;
  size_t bytes = Name(dtype).size();
  for (const DimInfo& dim : dims) {
    bytes += sizes.emplace_back(DimText(dim)).size() + 2;
    if (sizes.back() == dim.name) named.push_back(sizes.size() - 1);
  }
  std::ranges::stable_sort(named, std::greater(), [&](size_t axis) { return sizes[axis].size(); });
  for (const size_t axis : named) {
    if (bytes > kMostBytes) bytes -= std::exchange(sizes[axis], "?").size() - 1;
  }
  return Text("{}[{}]", Name(dtype), Join(sizes));
}

}  // namespace rt2
