#include "compiler/lowering/weights.h"

#include <algorithm>
#include <array>
#include <future>
#include <utility>

#include "compiler/lowering/constants.h"
#include "compiler/lowering/evaluate.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/format/container.h"

namespace ge {
namespace {

using rt2::kWeightAlignment;

constexpr size_t kLargeBytes = size_t{256} << 10U;  // Worth a thread, or a system call.
constexpr size_t kPieceBytes = size_t{8} << 20U;

// Else the whole source file would stay resident once it has been read.
void ReleaseSources(const Value& source) {
  if (source.constant() != nullptr && source.constant()->byte_size() < kLargeBytes) return;
  for (const Node* part : ConstantRecipe(source.producer())) {
    const Tensor* tensor = part->output()->constant();
    if (tensor != nullptr && tensor->byte_size() >= kLargeBytes) {
      rt2::MappedFile::Release(tensor->bytes());
    }
  }
}

Tensor Pack(const WeightSpec& spec, std::vector<Tensor> sources, WeightMemory& memory) {
  for (Tensor& source : sources) source = source.Aligned();
  const std::span<std::byte> packed = memory.Take(spec.ByteCount());
  spec.pack(sources, packed);
  return {spec.dtype, spec.shape, packed, nullptr};
}

Tensor Compute(const WeightSpec& spec, WeightMemory& memory) {
  std::vector<Tensor> sources;
  for (const Value* source : spec.sources) {
    sources.push_back(source != nullptr ? ComputeConstant(*source) : Tensor());
  }
  Tensor weight = spec.pack ? Pack(spec, std::move(sources), memory) : sources[0];
  for (const Value* source : spec.sources) {
    if (source != nullptr) ReleaseSources(*source);
  }
  return weight;
}

}  // namespace

std::string WeightSpec::Key() const {
  std::string key = std::string(Name(dtype));
  for (const int64_t size : shape) key += ',' + std::to_string(size);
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
  // One weight is computed while the one before it is written.
  std::array<WeightMemory, 2> memory;
  const auto start = [&](size_t index) {
    const WeightSpec& spec = weights_[index].spec;
    const auto policy =
        spec.ByteCount() >= kLargeBytes ? std::launch::async : std::launch::deferred;
    return std::async(policy, Compute, std::cref(spec), std::ref(memory[index % 2]));
  };
  std::future<Tensor> next = weights_.empty() ? std::future<Tensor>() : start(0);
  for (size_t index = 0; index < weights_.size(); ++index) {
    const Tensor weight = next.get();
    if (index + 1 < weights_.size()) next = start(index + 1);
    for (size_t done = 0; done < weight.byte_size(); done += kPieceBytes) {
      const auto piece =
          weight.bytes().subspan(done, std::min(kPieceBytes, weight.byte_size() - done));
      write(weights_[index].offset + done, piece);
      if (piece.size() >= kLargeBytes) rt2::MappedFile::Release(piece);
    }
  }
}

}  // namespace ge
