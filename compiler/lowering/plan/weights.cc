#include "compiler/lowering/plan/weights.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "runtime_rt2/base/file.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace ge {
namespace {

using rt2::kWeightAlignment;

constexpr size_t kLargeBytes = size_t{256} << 10U;  // Worth a system call.
constexpr size_t kPieceBytes = size_t{8} << 20U;
constexpr size_t kBatchBytes = size_t{10} << 20U;

// Without this, the whole model file would stay resident once it has been read.
void ReleaseSources(const Value& source) {
  if (source.constant() != nullptr && source.constant()->byte_size() < kLargeBytes) return;
  for (const Node* part : ConstantRecipe(source.producer())) {
    const Tensor* tensor = part->output()->constant();
    if (tensor != nullptr && tensor->byte_size() >= kLargeBytes) {
      rt2::MappedFile::Release(tensor->bytes());
    }
  }
}

Tensor Pack(const WeightSpec& spec, std::vector<Tensor> sources, std::span<std::byte> packed) {
  for (Tensor& source : sources) source = source.Aligned();
  spec.pack(sources, packed);
  return {DataType::kUint8, {std::ssize(packed)}, packed, nullptr};
}

// Computes the weights in turn. Those of one step may have the same source, which is then computed
// once, and kept until the last of them.
class WeightComputer {
 public:
  WeightComputer(const ConstantEvaluator& evaluator, const std::deque<WeightSection::Row>& rows)
      : evaluator_(evaluator), rows_(rows) {}

  Tensor Compute(size_t index, std::span<std::byte> room) {
    const WeightSpec& spec = rows_[index].spec;
    std::vector<Tensor> sources;
    for (const Value* source : spec.sources) {
      const auto kept = kept_.extract(source);
      sources.push_back(kept                ? kept.mapped()
                        : source != nullptr ? evaluator_.compute(*source)
                                            : Tensor());
      if (source != nullptr && IsReadSoon(source, index)) kept_[source] = sources.back();
    }
    Tensor weight = spec.pack ? Pack(spec, std::move(sources), room) : std::move(sources[0]);
    for (const Value* source : spec.sources) {
      if (source != nullptr && !kept_.contains(source)) ReleaseSources(*source);
    }
    return weight;
  }

 private:
  bool IsReadSoon(const Value* source, size_t after) const {
    constexpr size_t kWeightsOfAStep = 6;
    for (size_t i = after + 1; i < std::min(rows_.size(), after + kWeightsOfAStep); ++i) {
      if (std::ranges::count(rows_[i].spec.sources, source) > 0) return true;
    }
    return false;
  }

  const ConstantEvaluator& evaluator_;
  const std::deque<WeightSection::Row>& rows_;
  std::map<const Value*, Tensor> kept_;
};

// Neighbouring weights, which are computed while those before them are written.
struct Batch {
  WeightMemory memory;
  std::vector<std::pair<uint64_t, Tensor>> weights;  // With their offsets.
};

void WriteBatch(const Batch& batch, const WeightSection::Writer& write) {
  for (const auto& [offset, weight] : batch.weights) {
    for (size_t done = 0; done < weight.byte_size(); done += kPieceBytes) {
      const auto piece =
          weight.bytes().subspan(done, std::min(kPieceBytes, weight.byte_size() - done));
      write(offset + done, piece);
      if (piece.size() >= kLargeBytes) rt2::MappedFile::Release(piece);
    }
  }
}

}  // namespace

std::string WeightSpec::Key() const {
  std::string key = std::string(Name(dtype)).append(rt2::CodecOf(encoding).name);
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

uint32_t WeightSection::Append(WeightSpec spec) {
  const uint64_t offset =
      (byte_count_ + kWeightAlignment - 1) / kWeightAlignment * kWeightAlignment;
  byte_count_ = offset + spec.ByteCount();
  weights_.push_back({offset, std::move(spec)});
  return weights_.size() - 1;
}

void WeightSection::Write(const ConstantEvaluator& evaluator, const Writer& write) const {
  std::array<Batch, 2> batches;
  WeightComputer computer(evaluator, weights_);
  size_t next = 0;
  const auto compute = [&](Batch& batch) {
    const size_t first = next;
    const auto end_of = [&](size_t index) {
      return weights_[index].offset + weights_[index].spec.ByteCount();
    };
    uint64_t packed_bytes = 0;
    for (; next < weights_.size() &&
           (next == first || end_of(next) - weights_[first].offset <= kBatchBytes);
         ++next) {
      if (weights_[next].spec.pack) packed_bytes = end_of(next) - weights_[first].offset;
    }
    const std::span<std::byte> memory = batch.memory.Take(packed_bytes);
    batch.weights.clear();
    for (size_t index = first; index < next; ++index) {
      const auto& [offset, spec] = weights_[index];
      const auto room = spec.pack
                            ? memory.subspan(offset - weights_[first].offset, spec.ByteCount())
                            : std::span<std::byte>();
      batch.weights.emplace_back(offset, computer.Compute(index, room));
    }
  };
  compute(batches[0]);
  rt2::ThreadPool pool(2);
  size_t ready = 0;
  for (; next < weights_.size(); ready = 1 - ready) {
    pool.ParallelFor(2, [&](int64_t task, int /*worker*/) {
      task == 0 ? WriteBatch(batches[ready], write) : compute(batches[1 - ready]);
    });
  }
  WriteBatch(batches[ready], write);
}

}  // namespace ge
