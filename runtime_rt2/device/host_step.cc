#include "runtime_rt2/device/host_step.h"

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime_rt2/base/host.h"
#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/format/weight_table.h"

namespace rt2 {
namespace {

// A stretch of the device's memory.
struct Stretch {
  DataType stored;
  DataType seen;  // Float32 for a tensor that the device keeps in 16 bits.
  std::byte* begin;
  std::byte* end;
  bool written;
};

// The host's copy of one. Operands that overlap share it, and outputs are fetched too, since a step
// may update them in place or leave gaps in them.
class Mirror {
 public:
  explicit Mirror(const Stretch& stretch) : stretch_(stretch) {}

  // `next` does not begin before this does, if it has the same types.
  bool Absorb(const Stretch& next) {
    if (next.stored != stretch_.stored || next.seen != stretch_.seen || next.begin >= stretch_.end)
      return false;
    stretch_.end = std::max(stretch_.end, next.end);
    stretch_.written |= next.written;
    return true;
  }

  void Fetch(Stream& stream) {
    memory_ = SharedHostMemory(OffsetOf(stretch_.end));
    std::byte* first = OnHost(stretch_.begin);
    if (stretch_.stored == stretch_.seen) return stream.Copy(first, stretch_.begin, bytes());
    stream.Widen(reinterpret_cast<float*>(first), stretch_.begin, stretch_.stored, count());
  }

  void SendBack(Stream& stream) const {
    if (!stretch_.written) return;
    const std::byte* first = OnHost(stretch_.begin);
    if (stretch_.stored == stretch_.seen) return stream.Copy(stretch_.begin, first, bytes());
    stream.Narrow(stretch_.begin, reinterpret_cast<const float*>(first), stretch_.stored, count());
  }

  std::byte* OnHost(const std::byte* address) const { return memory_.get() + OffsetOf(address); }

 private:
  size_t bytes() const { return stretch_.end - stretch_.begin; }
  size_t count() const { return bytes() / SizeOf(stretch_.stored); }
  // It keeps the alignment that encoded operands are promised.
  size_t OffsetOf(const std::byte* address) const {
    const size_t lead = reinterpret_cast<uintptr_t>(stretch_.begin) % kWeightAlignment;
    return (lead + (address - stretch_.begin)) / SizeOf(stretch_.stored) * SizeOf(stretch_.seen);
  }

  Stretch stretch_;
  std::shared_ptr<std::byte> memory_;
};

struct Staged {
  Stretch stretch;
  size_t operand;
  size_t mirror = 0;
};

std::vector<Mirror> AssignMirrors(std::vector<Staged>& operands) {
  std::ranges::sort(operands, {}, [](const Staged& operand) {
    return std::tuple(operand.stretch.stored, operand.stretch.seen, operand.stretch.begin);
  });
  std::vector<Mirror> mirrors;
  for (Staged& operand : operands) {
    if (mirrors.empty() || !mirrors.back().Absorb(operand.stretch))
      mirrors.emplace_back(operand.stretch);
    operand.mirror = mirrors.size() - 1;
  }
  return mirrors;
}

}  // namespace

size_t HostStep::Prepare(const StepShapes& shapes) {
  if (!kernel_) kernel_ = cpu_.MakeKernel(step_);
  scratch_bytes_ = kernel_->Prepare(shapes);
  shapes_ = shapes;
  name_ = std::string(kernel_->name()) + " (on the CPU)";
  return 0;
}

void HostStep::Run(const StepData& data) {
  std::vector<std::byte*> addresses;
  std::vector<Staged> staged;
  const auto add = [&](const fb::View& view, Operand operand, const std::byte* at, bool written) {
    std::byte* address = addresses.emplace_back(const_cast<std::byte*>(at));
    if (address == nullptr || WeightOf(plan_, view) != nullptr) return;
    const DataType seen = std::exchange(operand.dtype, stream_.StoredType(view));
    const Range extent = operand.Extent();
    staged.push_back({{operand.dtype, seen, address + extent.begin, address + extent.end, written},
                      addresses.size() - 1});
  };
  for (uint32_t i = 0; i < shapes_.inputs.size(); ++i) {
    add(*step_.inputs()->Get(i), shapes_.inputs[i], data.inputs[i], false);
  }
  for (uint32_t i = 0; i < shapes_.outputs.size(); ++i) {
    add(*step_.outputs()->Get(i), shapes_.outputs[i], data.outputs[i], true);
  }

  std::vector<Mirror> mirrors = AssignMirrors(staged);
  for (Mirror& mirror : mirrors) mirror.Fetch(stream_);
  stream_.Wait();
  for (const Staged& one : staged) {
    addresses[one.operand] = mirrors[one.mirror].OnHost(addresses[one.operand]);
  }
  const std::shared_ptr<std::byte> scratch = SharedHostMemory(scratch_bytes_);
  kernel_->Run({addresses.data(), addresses.data() + shapes_.inputs.size(), scratch.get(),
                data.pool, scratch_bytes_});
  for (const Mirror& mirror : mirrors) mirror.SendBack(stream_);
  stream_.Wait();
}

}  // namespace rt2
