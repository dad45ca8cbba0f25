#include "runtime_rt2/acl/failed_step.h"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "runtime_rt2/acl/context.h"
#include "runtime_rt2/acl/exception_hook.h"
#include "runtime_rt2/base/host.h"

namespace rt2::acl {
namespace {

struct Axis {
  int64_t size;
  int64_t stride;  // In bytes.
};

// A step sees its tensors broadcast and transposed to suit it. This undoes both, so that the table
// of a Gather is not repeated for each index.
std::vector<Axis> StoredAxes(const Operand& operand) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < operand.rank(); ++i) {
    const int64_t stride = operand.strides[i] * static_cast<int64_t>(SizeOf(operand.dtype));
    if (stride != 0 || operand.dims[i] == 0) axes.push_back({operand.dims[i], stride});
  }
  std::ranges::stable_sort(axes, std::greater(),
                           [](const Axis& axis) { return std::abs(axis.stride); });
  return axes;
}

bool IsDense(std::span<const Axis> axes, int64_t bytes) {
  return axes.empty() || (axes.back().stride == bytes &&
                          IsDense(axes.first(axes.size() - 1), bytes * axes.back().size));
}

// Returns the end of what it wrote.
std::byte* CopyDensely(std::byte* to, const std::byte* from, std::span<const Axis> axes,
                       int64_t bytes) {
  if (axes.empty()) return std::copy_n(from, bytes, to);
  if (axes.back().stride == bytes)
    return CopyDensely(to, from, axes.first(axes.size() - 1), bytes * axes.back().size);
  for (int64_t i = 0; i < axes[0].size; ++i)
    to = CopyDensely(to, from + i * axes[0].stride, axes.subspan(1), bytes);
  return to;
}

}  // namespace

void FailedStep::See(std::span<const SeenOperand> operands) {
  if (!HasExceptionHook() || !ProgramDevice().has_host_memory()) return;
  is_known_ = false;  // A custom op may have run a model that failed first.
  inputs_.clear();
  outputs_.clear();
  for (const SeenOperand& seen : operands)
    (seen.is_output ? outputs_ : inputs_).push_back(CopyOf(seen));
  is_known_ = true;
}

TensorDesc FailedStep::CopyOf(const SeenOperand& seen) {
  const Operand& operand = seen.operand;
  TensorDesc desc = {.dtype = static_cast<aclDataType>(operand.dtype),
                     .dims = {0},
                     .name = std::string(seen.port)};
  if (operand.encoding != Encoding::kPlain || operand.rounded) return desc;
  const std::vector<Axis> axes = StoredAxes(operand);
  desc.dims.clear();
  for (const Axis& axis : axes) desc.dims.push_back(axis.size);
  if (desc.ByteCount() == 0) return desc;
  const auto element = static_cast<int64_t>(SizeOf(operand.dtype));
  // A table of embeddings may be gigabytes, and any request may bring a wrong index.
  if (seen.is_weight && IsDense(axes, element)) {
    desc.address = const_cast<std::byte*>(seen.address);
    return desc;
  }
  std::byte* copy = copies_.emplace_back(SharedHostMemory(desc.ByteCount())).get();
  CopyDensely(copy, seen.address, axes, element);
  desc.address = copy;
  return desc;
}

}  // namespace rt2::acl
