#include "runtime_rt2/api/tensor.h"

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
  return Text("{}[{}]", Name(dtype), Join(dims, ", ", DimText));
}

}  // namespace rt2
