#include "compiler/lowering/weights.h"

#include <utility>

#include "compiler/lowering/constants.h"
#include "compiler/lowering/evaluate.h"
#include "runtime_rt2/base/text.h"
#include "runtime_rt2/format/container.h"

namespace ge {

using rt2::kWeightAlignment;

std::string WeightSpec::Key() const {
  std::string key = rt2::Text("{}[{}]", Name(dtype), rt2::Join(shape));
  for (const Value* source : sources) key += ' ' + (source != nullptr ? ConstantKey(*source) : "_");
  return key + ':' + layout;
}

std::span<std::byte> WeightMemory::Take(size_t bytes) {
  storage_.assign(bytes + kWeightAlignment, std::byte{0});
  void* start = storage_.data();
  size_t room = storage_.size();
  return {static_cast<std::byte*>(std::align(kWeightAlignment, bytes, start, room)), bytes};
}

uint64_t WeightSection::Append(WeightSpec spec) {
  const uint64_t offset =
      (byte_count_ + kWeightAlignment - 1) / kWeightAlignment * kWeightAlignment;
  byte_count_ = offset + spec.ByteCount();
  weights_.push_back({offset, std::move(spec)});
  return offset;
}

void WeightSection::Write(const Writer& write) const {
  WeightMemory memory;
  for (const auto& [offset, spec] : weights_) {
    if (!spec.pack) {
      write(offset, ComputeConstant(*spec.sources[0]).bytes());
      continue;
    }
    std::vector<Tensor> sources;
    for (const Value* source : spec.sources) {
      sources.push_back(source != nullptr ? ComputeConstant(*source).Aligned() : Tensor());
    }
    const std::span<std::byte> packed = memory.Take(spec.ByteCount());
    spec.pack(sources, packed);
    write(offset, packed);
  }
}

}  // namespace ge
