// Reads rows or columns of a weight that is packed for a product, such as a tied embedding.
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/lookup_indices.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/encodings/panels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

class Lookup final : public Kernel {
  using Step = contract::Lookup;

 public:
  explicit Lookup(bool columns) : columns_(columns) {}

  size_t Prepare(const StepShapes& shapes) override {
    w_ = shapes[Step::kW];
    indices_ = {shapes[Step::kIndices], w_.dims[columns_ ? 1 : 0]};
    y_ = shapes[Step::kY];
    return 0;
  }

  void Run(const StepData& data) override {
    if (y_.ElementCount() == 0) return;
    indices_.Bind(data.input<std::byte>(Step::kIndices));
    // Each element of a column lies in a cache line of its own.
    const int64_t elements_per_task = columns_ && indices_.present() ? 1 << 11 : 1 << 15;
    data.pool.ParallelRanges(y_.dims[0], DivideUp(elements_per_task, y_.dims[1]),
                             [&](int64_t begin, int64_t end, int /*worker*/) {
                               while (begin < end) begin += CopyNeighbours(data, {begin, end});
                             });
  }

  std::string_view name() const override { return "Lookup"; }

 private:
  // Copies for the first positions, as long as their indices count up. Returns how many.
  int64_t CopyNeighbours(const StepData& data, Range positions) const {
    const Range chosen = indices_.FirstNeighbours(positions);
    const Range whole = {0, y_.dims[1]};
    const auto size = static_cast<int64_t>(SizeOf(y_.dtype));
    const Tile all = {data.output<std::byte>(Step::kY), y_.strides[0] * size, y_.strides[1] * size};
    const Tile rows = all.From(positions.begin, 0);
    const auto* w = data.input<std::byte>(Step::kW);
    const MatrixShape shape = MatrixShape::Of(w_.dims);
    const MatrixBlock block = {0, columns_ ? whole : chosen, columns_ ? chosen : whole};
    const Tile to = columns_ ? rows.Transposed() : rows;
    if (y_.dtype == StoredType(w_.encoding, w_.dtype)) {
      UnpackStored(w_.encoding, w, w_.dtype, shape, block, to);
    } else {
      CodecOf(w_.encoding).unpack(w, w_.dtype, shape, block, to);
    }
    return chosen.size();
  }

  bool columns_;
  Operand w_;
  LookupIndices indices_;
  Operand y_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Lookup& op) {
  return std::make_unique<Lookup>(op.columns());
}

}  // namespace rt2
