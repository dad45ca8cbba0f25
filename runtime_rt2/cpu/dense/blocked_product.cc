#include "runtime_rt2/cpu/dense/blocked_product.h"

#include <algorithm>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/simd/dot_instructions.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

// A panel this deep stays in the L1 cache while the rows pass by, and they stay in L2.
constexpr int64_t kBlockDepth = 384;
constexpr int64_t kBlockRows = 216;
// Weights that are packed on the way must fit L2 as well.
constexpr int64_t kPackedColumns = 256;
// More than one, so that a thread that is held up does not hold up the step.
constexpr int64_t kTasksPerThread = 2;

// Whether bfloat16 weights are widened into memory once, and not by each tile in its registers.
// CPUs with AVX2 have ports to spare for the latter. The others would take them from the products.
bool WidensOnce(int64_t rows) {
  constexpr int64_t kFewestRows = 48;
  return rows >= kFewestRows && ActiveSimdTarget() != SimdTarget::kAvx2;
}

// The rows of panels that hold so much depth.
int64_t PanelRows(const ProductShape& shape, int64_t depth) {
  return shape.numbers == Numbers::kBfloat16Weights ? DivideUp(depth, 2) : depth;
}

// A few columns at a time, so that their sums are still in the L2 cache when they are activated.
void MultiplyAndComplete(const ProductBlock& whole, const Destination& output) {
  constexpr int64_t kCachedSums = 16 * 1024;
  constexpr int64_t kColumnUnit = 64;
  const bool has_work = (output.activation != nullptr || output.after) && whole.depth > 0;
  const int64_t step = has_work && whole.rows > 0
                           ? RoundUp(DivideUp(kCachedSums, whole.rows), kColumnUnit)
                           : whole.columns;
  for (int64_t column = 0; column < whole.columns; column += step) {
    ProductBlock part = whole;
    part.columns = std::min(step, whole.columns - column);
    part.b = whole.b.At(0, column);
    part.y = whole.y.At(0, column);
    part.finish = whole.finish.At(0, column);
    if (column + step < whole.columns) part.upcoming = part.b.At(0, step);
    RT2_DISPATCH(kProductKernels).multiply(part);
    output.At(0, column).Complete(part.rows, part.columns);
  }
}

}  // namespace

Numbers RequirePanels(const Operand& panels, DataType dtype, std::optional<int64_t> groups,
                      const ProductShape& shape) {
  const bool narrow = panels.encoding == Encoding::kBfloat16Panels;
  const Encoding encoding = narrow ? panels.encoding : Encoding::kPanels;
  groups ? RequireEncoded(panels, encoding, dtype, {*groups, shape.depth, shape.columns})
         : RequireEncoded(panels, encoding, dtype, {shape.depth, shape.columns});
  return narrow ? Numbers::kBfloat16Weights : shape.numbers;
}

Panels PanelsAt(const float* panels, const ProductShape& shape, int64_t row, int64_t column) {
  return Panels{panels, PanelRows(shape, shape.depth) * kPanelWidth}.At(PanelRows(shape, row),
                                                                        column);
}

BlockedProduct::BlockedProduct(const ProductShape& shape, bool packs_right, int threads,
                               ScratchPlan& scratch)
    : shape_(shape), packs_right_(packs_right) {
  if (shape.batches == 0 || shape.rows == 0 || shape.columns == 0) return;
  const ProductKernels& kernels = RT2_DISPATCH(kProductKernels);
  // One tile of rows reads each weight once, and does best to read the panels from end to end.
  const bool streams = shape.rows <= kernels.tile_rows && !packs_right;
  row_blocks_ = DivideUp(shape.rows, kBlockRows);
  depth_blocks_ =
      std::max<int64_t>(1, DivideUp(shape.depth, streams ? 16 * kBlockDepth : kBlockDepth));
  column_blocks_ = packs_right ? DivideUp(shape.columns, kPackedColumns) : 1;
  SplitForThreads(threads);

  const int64_t depth = PartOf(shape.depth, depth_blocks_, 0, kPanelWidth).size();
  left_stride_ = RoundUp(depth, kPanelWidth) | kPanelWidth;  // An odd number of cache lines.
  left_space_ = scratch.Add(std::min(shape.rows, kBlockRows) * left_stride_);
  if (packs_right) right_space_ = scratch.Add(depth * kPackedColumns);
  if (shape.numbers != Numbers::kBfloat16Weights || shape.depth == 0) return;
  narrows_left_ = HasBfloat16Dots();
  widens_right_ = !narrows_left_ && WidensOnce(shape.rows);
  if (narrows_left_) converted_ = scratch.Add(std::min(shape.rows, kBlockRows) * left_stride_);
  if (widens_right_) converted_ = scratch.Add(RoundUp(depth, 2) * kernels.tile_columns);
}

void BlockedProduct::SplitForThreads(int threads) {
  const ProductKernels& kernels = RT2_DISPATCH(kProductKernels);
  // However few the rows, loading a weight takes as long as a few products with it.
  ProductShape work = shape_;
  work.rows = std::max<int64_t>(work.rows, 4);
  const double affordable = work.multiply_adds() / kTaskWork;
  parallel_ = threads > 1 && affordable >= 2;
  if (!parallel_) return;
  const auto wanted = static_cast<int64_t>(std::min<double>(affordable, kTasksPerThread * threads));
  const int64_t most_row_blocks = DivideUp(shape_.rows, kernels.tile_rows);
  const int64_t most_column_blocks = DivideUp(shape_.columns, kernels.tile_columns);
  while (true) {
    const int64_t tasks = shape_.batches * row_blocks_ * column_blocks_;
    const bool even = tasks % threads == 0 || tasks < threads || tasks >= 8 * threads;
    if (tasks >= wanted && even) return;
    // Cutting the longer side repeats the least reading.
    const bool rows_are_longer = shape_.rows / row_blocks_ > shape_.columns / column_blocks_;
    if (column_blocks_ < most_column_blocks &&
        !(rows_are_longer && row_blocks_ < most_row_blocks)) {
      ++column_blocks_;
    } else if (row_blocks_ < most_row_blocks) {
      ++row_blocks_;
    } else {
      return;
    }
  }
}

void BlockedProduct::Run(const ProductOperands& operands, const StepData& data) const {
  const int64_t tasks = shape_.batches * row_blocks_ * column_blocks_;
  const auto run = [&](int64_t task, int worker) { RunTask(operands, task, data, worker); };
  if (parallel_) return data.pool.ParallelFor(tasks, run);
  for (int64_t task = 0; task < tasks; ++task) run(task, 0);
}

void BlockedProduct::RunTask(const ProductOperands& operands, int64_t task, const StepData& data,
                             int worker) const {
  const ProductKernels& kernels = RT2_DISPATCH(kProductKernels);
  const int64_t batch = task / (row_blocks_ * column_blocks_);
  const int64_t block = task % (row_blocks_ * column_blocks_);
  // A thread takes neighbouring tasks, so the threads share out the larger operand.
  const bool by_rows = shape_.rows > shape_.columns;
  const Range rows =
      PartOf(shape_.rows, row_blocks_, by_rows ? block / column_blocks_ : block % row_blocks_);
  const Range columns =
      PartOf(shape_.columns, column_blocks_, by_rows ? block % column_blocks_ : block / row_blocks_,
             kernels.tile_columns);
  const Destination output = operands.Output(batch).At(rows.begin, columns.begin);

  ProductBlock product = {.y = output.y,
                          .rows = rows.size(),
                          .columns = columns.size(),
                          .numbers = narrows_left_ ? Numbers::kBfloat16Pairs : shape_.numbers,
                          .widened = widens_right_ ? converted_.For(data, worker) : nullptr};
  for (int64_t index = 0; index < depth_blocks_; ++index) {
    ThrowIfInterrupted();
    const Range depth = PartOf(shape_.depth, depth_blocks_, index, kPanelWidth);
    const bool last = index + 1 == depth_blocks_;
    product.depth = depth.size();
    if (product.depth > 0) {
      product.a = operands.Left(batch, rows, depth, {left_space_.For(data, worker), left_stride_});
      product.b = operands.Right(batch, depth, columns, right_space_.For(data, worker));
    } else {
      // Nothing is read, but the kernel steps through both, which a null address does not allow.
      product.a = {output.y.data, 0};
      product.b = {output.y.data, 0};
    }
    if (narrows_left_) {
      const Rows pairs = {converted_.For(data, worker), left_stride_};
      kernels.narrow(product.a, rows.size(), depth.size(), pairs);
      product.a = pairs;
      product.depth = PanelRows(shape_, depth.size());
    }
    product.finish = index == 0 ? output.finish : Finish{.addend = output.y};
    product.finish.clamp = last ? output.finish.clamp : nullptr;
    // The thread's next task is likely to be the next columns.
    if (!packs_right_) {
      product.upcoming = last ? product.b.At(-PanelRows(shape_, depth.begin), columns.size())
                              : product.b.At(PanelRows(shape_, depth.size()), 0);
    }
    last ? MultiplyAndComplete(product, output) : kernels.multiply(product);
  }
}

}  // namespace rt2
