#include "runtime_rt2/dense/blocked_product.h"

#include <algorithm>

#include "runtime_rt2/device/thread_pool.h"

namespace rt2 {
namespace {

// A panel this deep stays in the L1 cache while the rows pass by, and they stay in L2.
constexpr int64_t kBlockDepth = 384;
constexpr int64_t kBlockRows = 216;
// Weights that are packed on the way must fit L2 as well.
constexpr int64_t kPackedColumns = 256;
// More than one, so that a thread that is held up does not hold up the step.
constexpr int64_t kTasksPerThread = 2;

}  // namespace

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
  const auto run = [&](int64_t task, int worker) {
    RunTask(operands, task, {left_space_.For(data, worker), left_stride_},
            right_space_.For(data, worker));
  };
  if (parallel_) return data.pool.ParallelFor(tasks, run);
  for (int64_t task = 0; task < tasks; ++task) run(task, 0);
}

void BlockedProduct::RunTask(const ProductOperands& operands, int64_t task, Rows left_space,
                             float* right_space) const {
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

  ProductBlock product = {
      .y = output.y, .rows = rows.size(), .columns = columns.size(), .integers = shape_.integers};
  for (int64_t index = 0; index < depth_blocks_; ++index) {
    const Range depth = PartOf(shape_.depth, depth_blocks_, index, kPanelWidth);
    const bool last = index + 1 == depth_blocks_;
    product.depth = depth.size();
    if (product.depth > 0) {
      product.a = operands.Left(batch, rows, depth, left_space);
      product.b = operands.Right(batch, depth, columns, right_space);
    }
    product.finish = index == 0 ? output.finish : Finish{.addend = output.y};
    product.finish.clamp = last ? output.finish.clamp : nullptr;
    // The thread's next task is likely to be the next columns.
    if (!packs_right_)
      product.upcoming =
          last ? product.b.At(-depth.begin, columns.size()) : product.b.At(depth.size(), 0);
    kernels.multiply(product);
  }
  output.Complete(rows.size(), columns.size());
}

}  // namespace rt2
