#include "runtime_rt2/cpu/dense/depthwise_tiling.h"

#include <algorithm>

#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"

namespace rt2 {
namespace {

// A band's input is read once for each strip, so it should stay in the L2 cache.
constexpr int64_t kBandBytes = 192 * 1024;
// Neighbouring bands both fill the rows that they share.
constexpr int64_t kFewestBandRows = 12;
// Passing an element from one core to another takes as long as so many multiply-adds.
constexpr double kTransferWork = 16;
// What one stage of a pass leaves for the next.
constexpr int64_t kPassBytes = 32 * 1024;

}  // namespace

void DepthwiseTiling::Prepare(const DepthwiseProblem& problem, int threads) {
  *this = {};
  problem_ = problem;
  if (problem.window.output_pixels() == 0 || problem.channels == 0) return;
  parallel_ = threads > 1 && problem.work >= 2 * kTaskWork;
  SplitIntoTasks(parallel_ ? threads : 1);
  SplitIntoPasses();
}

// Threads that keep to their own rows, as in the steps before and after, pass little data to one
// another. But rows may be too few to share out evenly, and each cut has some filled twice.
bool DepthwiseTiling::SharesRows(int threads) const {
  const int64_t rows = height().outputs;
  if (rows >= kFewestBandRows * threads) return true;
  const int64_t overlap = (height().kernel - 1) * height().dilation + 1 - height().stride;
  return rows % threads == 0 &&
         problem_.fill_work * overlap * (threads - 1) <= kTransferWork * rows;
}

void DepthwiseTiling::SplitIntoTasks(int threads) {
  const Window& window = problem_.window;
  const int64_t units = DivideUp(problem_.channels, problem_.unit);
  const int64_t row_bytes = ScratchSize({std::min(height().stride, height().inputs), width().inputs,
                                         window.channels, problem_.element_size});
  bands_ = DivideUp(height().outputs, std::max(kFewestBandRows, kBandBytes / (row_bytes + 1)));
  strips_ = std::min(DivideUp(problem_.channels, problem_.strip), units);
  if (window.images * bands_ % threads != 0) {
    if (SharesRows(threads) || units < threads) {
      bands_ = std::min(RoundUp(bands_, threads), height().outputs);
    } else {
      strips_ = std::min(RoundUp(strips_, threads), units);
    }
  }
  tasks_ = window.images * bands_ * strips_;
  // A thread that took over one strip of a band would spend its time on fetching the band.
  shares_ = RoundUp(window.images * bands_, threads);
  strip_ = DivideUp(units, strips_) * problem_.unit;
}

void DepthwiseTiling::SplitIntoPasses() {
  const int64_t span = (height().kernel - 1) * height().dilation + 1;
  const auto rows_under = [&](int64_t outputs) {
    return std::min((outputs - 1) * height().stride + span, height().inputs);
  };
  const int64_t band_rows = DivideUp(height().outputs, bands_);
  band_input_rows_ = rows_under(band_rows);
  if (problem_.ring_size == 0) {
    pass_rows_ = kPassBytes / ScratchSize({width().outputs, strip_, kAccumulatorSize});
  } else {
    const int64_t lines =
        kPassBytes / (ScratchSize({width().inputs, strip_, problem_.ring_size}) + 1);
    pass_rows_ = lines >= band_input_rows_ ? lines : (lines - span) / height().stride + 1;
  }
  pass_rows_ = std::clamp<int64_t>(pass_rows_, 1, band_rows);
  if (problem_.ring_size > 0) ring_lines_ = rows_under(pass_rows_);
}

DepthwiseTiling::Task DepthwiseTiling::TaskAt(int64_t index, int worker) const {
  const int64_t band = index / strips_;
  const Range rows = PartOf(height().outputs, bands_, band % bands_);
  const Range input_rows = InputRows(rows);
  // The wider strips are spread among the others, so that each thread gets as many of them.
  const int64_t units = DivideUp(problem_.channels, problem_.unit);
  const auto start = [&](int64_t strip) { return units * strip / strips_ * problem_.unit; };
  const int64_t strip = index % strips_;
  return {worker,
          band,
          band / bands_,
          rows,
          input_rows,
          {start(strip), std::min(start(strip + 1), problem_.channels)},
          problem_.ring_size > 0 ? LineRing{input_rows.begin, ring_lines_}
                                 : LineRing{0, height().inputs}};
}

Range DepthwiseTiling::InputRows(Range outputs) const {
  const auto inside = [&](int64_t row) { return std::clamp<int64_t>(row, 0, height().inputs); };
  return {inside(height().InputAt(outputs.begin, 0)),
          inside(height().InputAt(outputs.end - 1, height().kernel - 1) + 1)};
}

}  // namespace rt2
