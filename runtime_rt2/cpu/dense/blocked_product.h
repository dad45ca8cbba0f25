// Cuts matrix products into tasks for the threads, and each task into blocks for the caches.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime_rt2/cpu/dense/epilogue.h"
#include "runtime_rt2/cpu/dense/operands.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

struct ProductShape {
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  Numbers numbers = Numbers::kFloat32;  // Not kBfloat16Pairs, which is chosen where it runs.

  double multiply_adds() const { return 1.0 * batches * rows * depth * columns; }
};

// Requires the panels of a product in `dtype`, or of each group, and says what they hold.
Numbers RequirePanels(const Operand& panels, DataType dtype, std::optional<int64_t> groups,
                      const ProductShape& shape);
// From that row and column of such weights on.
Panels PanelsAt(const float* panels, const ProductShape& shape, int64_t row, int64_t column);

// Where the blocks of each product come from. A block that does not exist in the right layout is
// built in `space`, which belongs to the calling thread.
class ProductOperands {
 public:
  virtual ~ProductOperands() = default;
  virtual ConstRows Left(int64_t batch, Range rows, Range depth, Rows space) const = 0;
  // `space` is there only if the product was told that it packs.
  virtual Panels Right(int64_t batch, Range depth, Range columns, float* space) const = 0;
  virtual Destination Output(int64_t batch) const = 0;
};

class BlockedProduct {
 public:
  BlockedProduct() = default;
  BlockedProduct(const ProductShape& shape, bool packs_right, int threads, ScratchPlan& scratch);

  const ProductShape& shape() const { return shape_; }
  void Run(const ProductOperands& operands, const StepData& data) const;

 private:
  void SplitForThreads(int threads);
  void RunTask(const ProductOperands& operands, int64_t task, const StepData& data,
               int worker) const;

  ProductShape shape_;
  bool packs_right_ = false;
  bool narrows_left_ = false;
  bool widens_right_ = false;
  bool parallel_ = false;
  int64_t row_blocks_ = 0;
  int64_t depth_blocks_ = 0;
  int64_t column_blocks_ = 0;
  int64_t left_stride_ = 0;
  ScratchPlan::Part left_space_;
  ScratchPlan::Part right_space_;
  ScratchPlan::Part converted_;  // Whichever operand is narrowed or widened.
};

}  // namespace rt2
