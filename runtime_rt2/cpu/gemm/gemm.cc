#include "runtime_rt2/cpu/gemm/gemm.h"

#include <algorithm>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/encodings/code_panels.h"
#include "runtime_rt2/encodings/int16_blocks.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

// Weights that are packed on the way must fit the L2 cache beside the activations.
constexpr int64_t kPackedColumns = 256;
// So many results are still in the L2 cache for the epilogue's second pass.
constexpr int64_t kCachedResults = 16 * 1024;
// More rows than this, a power of two apart, evict one another from the L1 cache.
constexpr int64_t kCacheWays = 8;
// More than one, so that a thread that is held up does not hold up the step.
constexpr int64_t kTasksPerThread = 2;
// A share of so few times kTaskWork ends sooner than another core could fetch a part of it.
constexpr double kShortShare = 64;
// With fewer, each thread would wait for the weights that it reads,
constexpr int64_t kFewestThreadRows = 54;
// though not for as long as for a thread that has one strip more.
constexpr int64_t kFewestRowsForBalance = 24;
// The floats that are gathered at once, on their way to being rounded.
constexpr int64_t kStagedDepth = 3 * kBlockDepth;
constexpr int64_t kStagedBytes = 28 * 1024;

}  // namespace

size_t Gemm::Prepare(const GemmProblem& problem, int threads) {
  problem_ = problem;
  row_blocks_ = 0;
  parallel_ = false;
  if (problem.batches == 0 || problem.rows == 0 || problem.columns == 0) return 0;
  SplitForCaches();
  SplitForThreads(threads);
  held_.resize(parallel_ ? threads : 1);

  const bool whole_words = problem.depth * SizeOf(kernel().format.activations) % 4 == 0;
  activations_may_stay_ = whole_words && kernel().blocking.tile_rows <= kCacheWays;
  const bool reuse_pays =
      holds_depth() && (converts() || !(activations_may_stay_ && problem.a.lie_in_rows()));
  // A thread takes neighbouring tasks. If it keeps to its rows it finds what it wrote in the last
  // step, and otherwise the threads share out the larger operand.
  columns_first_ = reuse_pays || problem.rows > problem.columns || row_blocks_ % threads == 0;
  return PlanScratch();
}

void Gemm::SplitForCaches() {
  const Blocking& blocking = kernel().blocking;
  // One tile of rows reads each weight once, and does best to read the panels from end to end.
  const bool streams = problem_.rows <= blocking.tile_rows && !problem_.b.NeedsSpace(kernel());
  depth_blocks_ = quantized()
                      ? 1
                      : std::max<int64_t>(
                            1, DivideUp(problem_.depth, blocking.block_depth * (streams ? 16 : 1)));
  // Accumulators in scratch memory last for one strip, which must therefore take the whole depth.
  // Rounded activations are also held where all fit the cache, so that they are rounded just once.
  const int64_t cached = blocking.block_rows * blocking.block_depth;
  holds_depth_ =
      narrows() || (kernel().rounds() && problem_.rows * problem_.depth <= cached * 3 / 2);
  // A deeper block has fewer rows, but enough to share each load of the weights.
  int64_t rows = cached / std::max(FetchedDepth(0).size(), blocking.block_depth);
  // Where no sums are kept, a short row is so quick that it takes more to pay for setting up.
  if (kernel().scales)
    rows = std::max(rows, kStagedBytes / (SpacedStride(problem_.depth) + problem_.columns));
  row_blocks_ =
      DivideUp(problem_.rows, std::max({rows, blocking.tile_rows, blocking.block_rows / 2}));
  column_blocks_ = 1;
  column_cut_ = column_unit();
}

void Gemm::SplitForThreads(int threads) {
  // However few the rows, loading a weight takes as long as a few products with it.
  const double work = problem_.multiply_adds() * std::max(4.0 / problem_.rows, 1.0);
  const double affordable = work * kernel().format.cost / kTaskWork;
  parallel_ = threads > 1 && affordable >= 2;
  if (!parallel_) return;
  const auto wanted = static_cast<int64_t>(std::min<double>(affordable, kTasksPerThread * threads));
  const int64_t most_row_blocks = DivideUp(problem_.rows, kernel().blocking.tile_rows);
  const int64_t most_column_blocks = DivideUp(problem_.columns, column_unit());
  // Threads can then keep to their own rows.
  const int64_t even_blocks = RoundUp(row_blocks_, threads);
  const bool uneven = most_column_blocks % threads != 0 && most_column_blocks < 8 * threads;
  const bool whole_strips = narrows() && !kernel().scales;
  const bool lopsided = uneven && whole_strips && most_column_blocks < 4 * threads;
  if (problem_.batches == 1 &&
      problem_.rows / even_blocks >= (lopsided ? kFewestRowsForBalance : kFewestThreadRows))
    row_blocks_ = even_blocks;
  if (problem_.batches == 1 && row_blocks_ % threads == 0) {
    if (affordable < kShortShare * threads) return;
    if (problem_.rows / wanted >= kFewestThreadRows)
      row_blocks_ = std::max(row_blocks_, RoundUp(wanted, threads));
  }
  // Half a tile of AVX-512 is still nearly as quick, and evens out a few columns.
  if (uneven && !whole_strips && row_blocks_ % threads != 0 && column_cut_ == 4 * kPanelWidth)
    column_cut_ /= 2;
  while (true) {
    const int64_t tasks = problem_.batches * row_blocks_ * column_blocks_;
    const bool even = tasks % threads == 0 || tasks < threads || tasks >= 8 * threads;
    if (tasks >= wanted && even) return;
    // Cutting the longer side repeats the least reading.
    const bool rows_are_longer = problem_.rows / row_blocks_ > problem_.columns / column_blocks_;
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

Range Gemm::DepthBlock(int64_t index) const {
  return PartOf(problem_.depth, depth_blocks_, index,
                kernel().rounds() || IsCodePanels(kernel().format.weights)
                    ? kBlockDepth
                    : GemmWeights::kDepthUnit);
}

// The wider blocks are spread among the others, so that each thread gets as many of them.
Range Gemm::ColumnBlock(int64_t index) const {
  const int64_t units = DivideUp(problem_.columns, column_cut_);
  const auto start = [&](int64_t block) { return units * block / column_blocks_ * column_cut_; };
  return {start(index), std::min(start(index + 1), problem_.columns)};
}

size_t Gemm::PlanScratch() {
  const int64_t rows = DivideUp(problem_.rows, row_blocks_);
  const int64_t depth = FetchedDepth(0).size();
  activation_stride_ = SpacedStride(depth * SizeOf(kernel().format.activations));
  converted_stride_ = kernel().rounds() ? RoundedBytes(depth) : activation_stride_;
  ScratchPlan scratch;
  if (kernel().rounds() && converts()) {
    activations_ = scratch.Add<std::byte>(kStagedBytes);
  } else {
    if (problem_.a.rounded()) activation_stride_ = converted_stride_;
    activations_ = scratch.Add<std::byte>(ScratchSize({rows, activation_stride_}));
  }
  if (converts())
    converted_activations_ = scratch.Add<std::byte>(ScratchSize({rows, converted_stride_}));
  if (problem_.b.NeedsSpace(kernel())) {
    const int64_t columns = problem_.b.in_panels() ? column_unit() : kPackedColumns;
    weights_ = scratch.Add<std::byte>(ScratchSize({depth, columns, sizeof(float)}));
  }
  if (quantized()) activation_sums_ = scratch.Add<int32_t>(rows);
  if (narrows()) accumulators_ = scratch.Add<std::byte>(rows * kQuantizedStripStride);
  return scratch.bytes();
}

void Gemm::Run(const GemmData& data, const StepData& step) {
  // Each line that is written here is one that a worker must wait for.
  if (column_blocks_ > 1) std::ranges::fill(held_, Held());
  const int64_t tasks = problem_.batches * row_blocks_ * column_blocks_;
  // With copies, since a worker fetches the whole closure at once.
  const auto run = [this, data, step](int64_t task, int worker) {
    RunTask(data, step, task, worker);
  };
  if (parallel_) return step.pool.ParallelFor(tasks, run);
  for (int64_t task = 0; task < tasks; ++task) run(task, 0);
}

void Gemm::RunTask(const GemmData& data, const StepData& step, int64_t index, int worker) {
  // The groups of an image lie side by side, so a thread takes all of them for its rows.
  const bool groups_first = problem_.a.window() && column_blocks_ == 1;
  const int64_t blocks = row_blocks_ * column_blocks_;
  const int64_t batch = groups_first ? index % problem_.batches : index / blocks;
  const int64_t block = groups_first ? index / problem_.batches : index % blocks;
  const int64_t row_block = columns_first_ ? block / column_blocks_ : block % row_blocks_;
  const int64_t column_block = columns_first_ ? block % column_blocks_ : block / row_blocks_;
  const Task task = {data,
                     step.ScratchOf(worker),
                     worker,
                     batch,
                     row_block,
                     PartOf(problem_.rows, row_blocks_, row_block),
                     ColumnBlock(column_block)};
  const int64_t held_blocks = holds_depth() ? depth_blocks_ : 1;
  for (int64_t first = 0; first < depth_blocks_; first += held_blocks) {
    const Range fetched = FetchedDepth(first);
    const ConstAnyRows a = FetchActivations(task, fetched);
    const int64_t strip = StripColumns(task, fetched.end == problem_.depth);
    for (int64_t column = task.columns.begin; column < task.columns.end; column += strip) {
      ThrowIfInterrupted();
      for (int64_t depth_block = first; depth_block < first + held_blocks; ++depth_block) {
        const Range depth = DepthBlock(depth_block);
        // Only rounded rows are held for several blocks.
        MultiplyStrip(task, a.At(0, RoundedBytes(depth.begin - fetched.begin)), depth,
                      {column, std::min(column + strip, task.columns.end)});
      }
    }
  }
}

ConstAnyRows Gemm::FetchActivations(const Task& task, Range depth) {
  Held& held = held_[task.worker];
  const int64_t block = task.batch * row_blocks_ + task.row_block;
  if (column_blocks_ > 1 && holds_depth() && held.block == block) return held.a;
  if (kernel().rounds() && converts()) {
    held = {block, RoundActivations(task, depth)};
    return held.a;
  }
  const int64_t rows = task.rows.size();
  const AnyRows space = {activations_.In(task.scratch), activation_stride_};
  ConstAnyRows a = space;
  if (depth.size() > 0)
    a = problem_.a.Block(task.data, task.batch, task.rows, depth, activations_may_stay_, space);
  if (quantized() && task.data.epilogue.dequantization->w_zero != nullptr) {
    RT2_DISPATCH(kEpilogueKernels)
        .sum_activations(a, rows, depth.size(), kernel().activation_offset,
                         activation_sums_.In(task.scratch));
  }
  if (converts()) {
    const AnyRows converted = {converted_activations_.In(task.scratch), converted_stride_};
    kernel().convert_activations(a, rows, depth.size(), converted);
    a = converted;
  }
  held = {block, a};
  return a;
}

// Floats that must first be gathered pass through the L1 cache, a piece at a time.
ConstAnyRows Gemm::RoundActivations(const Task& task, Range depth) const {
  const AnyRows rounded = {converted_activations_.In(task.scratch), converted_stride_};
  const bool stay = problem_.a.lie_in_rows() && !task.data.a_gate;
  for (int64_t first = depth.begin; first < depth.end;) {
    const Range piece = {first, stay ? depth.end : std::min(depth.end, first + kStagedDepth)};
    const AnyRows space = {activations_.In(task.scratch),
                           SpacedStride(piece.size() * sizeof(float))};
    const int64_t height = stay ? task.rows.size() : kStagedBytes / space.stride;
    for (int64_t row = task.rows.begin; row < task.rows.end; row += height) {
      const Range rows = {row, std::min(task.rows.end, row + height)};
      kernel().convert_activations(
          problem_.a.Block(task.data, task.batch, rows, piece, /*may_stay=*/true, space),
          rows.size(), piece.size(),
          rounded.At(row - task.rows.begin, RoundedBytes(first - depth.begin)));
    }
    first = piece.end;
  }
  return rounded;
}

int64_t Gemm::StripColumns(const Task& task, bool finishes) const {
  if (narrows() || kernel().widen_weights != nullptr) return column_unit();
  if (holds_depth() && depth_blocks_ > 1) return column_unit();
  const int64_t most = problem_.b.in_panels() ? task.columns.size() : kPackedColumns;
  if (!finishes || !EpilogueStrip::NeedsSecondPass(task.data.epilogue)) return most;
  constexpr int64_t kUnit = 4 * kPanelWidth;
  return std::min(most, RoundUp(DivideUp(kCachedResults, task.rows.size()), kUnit));
}

// After its last block, the thread's next task is likely to be the next columns.
AnyPanels Gemm::WeightsAfter(const Task& task, Range depth, Range columns) const {
  const auto at = [&](int64_t row, int64_t column) {
    return problem_.b.PanelsAt(task.data.b, task.batch, row, column);
  };
  if (holds_depth() && depth.end < problem_.depth) return at(depth.end, columns.begin);
  if (columns.end < task.columns.end) return at(holds_depth() ? 0 : depth.begin, columns.end);
  if (depth.end < problem_.depth) return at(depth.end, task.columns.begin);
  // Past the weights there may be no page, which makes each prefetch a walk of the page table.
  return columns.end < problem_.columns ? at(0, columns.end) : AnyPanels();
}

void Gemm::MultiplyStrip(const Task& task, ConstAnyRows a, Range depth, Range columns) const {
  const Range rows = problem_.OutputRows(task.batch, task.rows);
  const EpilogueStrip epilogue(task.data.epilogue, problem_.OutputColumns(task.batch, columns),
                               kernel().activation_offset);
  GemmBlock block = {
      .a = a,
      .b = {a.data, 0},  // With no depth nothing is read, but a micro-kernel steps from there.
      .c = narrows() ? AnyRows(accumulators_.In(task.scratch), kQuantizedStripStride)
                     : epilogue.Output(rows.begin),
      .rows = rows.size(),
      .depth = depth.size(),
      .columns = columns.size(),
      .fused = epilogue.Fused(rows.begin),
      .b_scaling = task.data.b_scaling,
      .b_row = depth.begin,
      .b_column = columns.begin};
  const bool finishes = depth.end == problem_.depth;
  if (depth.begin > 0) block.fused = {.addend = block.c, .clamp = block.fused.clamp};
  if (!finishes) block.fused.clamp.reset();
  const AnyRows c = block.c;
  if (depth.size() > 0) {
    problem_.b.Fetch(kernel(), task.data.b, task.batch, depth.begin, columns.begin,
                     weights_.In(task.scratch), block);
    if (problem_.b.in_panels()) block.upcoming = WeightsAfter(task, depth, columns);
  }
  const bool has_w_zero = quantized() && task.data.epilogue.dequantization->w_zero != nullptr;
  if (kernel().scales && !has_w_zero && epilogue.ScalesInRegisters()) {
    const ScaledOutput output = epilogue.Scaled(c, rows.begin);
    block.scaled = &output;
    kernel().multiply(block);
    return epilogue.FinishScaled(c, rows);
  }
  kernel().multiply(block);
  if (!finishes) return;
  if (has_w_zero) epilogue.SubtractZeroPoints(c, rows.size(), activation_sums_.In(task.scratch));
  epilogue.Finish(c, rows);
}

}  // namespace rt2
