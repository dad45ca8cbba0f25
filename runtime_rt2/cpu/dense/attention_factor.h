// The right factor of one of attention's two products: some keys, transposed, or their values.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/micro_kernel.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"

namespace rt2 {

// It is packed into one worker's scratch memory, as float32 or rounded for 16-bit products.
class AttentionFactor {
 public:
  struct Layout {
    ScratchPart<float> floats;
    ScratchPart<std::byte> codes;
    ScratchPart<float> scales;
    ScratchPart<std::byte> rounded_left;
  };
  // For at most so many rows of the left factor, and so large a right one.
  static Layout Plan(int64_t rows, int64_t depth, int64_t columns, bool may_round,
                     ScratchPlan& scratch);

  // Whether this CPU has 16-bit products.
  static bool CanRound();

  // A matrix that is not finite stays float32, as codes would turn its infinities into NaN.
  AttentionFactor(const Layout& layout, std::byte* scratch, const StridedMatrix& matrix,
                  int64_t depth, int64_t columns, bool may_round);

  bool rounded() const { return rounded_left_.data != nullptr; }

  // Every row of the left factor comes here before Multiply, best while it is in the L1 cache.
  void TakeLeft(ConstRows a, Range rows, int64_t depth) const;

  // c = a b, or c += a b, where b is those rows and columns of this factor. They begin at
  // multiples of kBlockDepth.
  void Multiply(ConstRows a, int64_t rows, Range depth, Range columns, Rows c, bool adds) const;

 private:
  AnyPanels panels_;
  AnyPanels scales_;
  AnyRows rounded_left_;
};

}  // namespace rt2
