// How a depthwise convolution is cut for the threads and the caches, in every number format.
//
// A task is a band of rows for a strip of channels. It goes down the band in passes of a few rows,
// so that each stage of a pass finds the results of the one before in the L1 cache. An input that
// has to be computed first, as the expansion of an inverted residual block is, goes into a ring of
// lines as it is needed, and never leaves the core.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {

// Which of so many lines holds a row of an image, from `first_row` on.
struct LineRing {
  int64_t first_row = 0;
  int64_t lines = 0;

  int64_t LineOf(int64_t row) const {
    return row - first_row < lines ? row - first_row : (row - first_row) % lines;
  }
};

struct DepthwiseProblem {
  Window window;             // Of depth 1. Its channels are those of x, before any expansion.
  int64_t channels = 0;      // Of y.
  int64_t strip = 0;         // The channels that a task does best to take at once,
  int64_t unit = 0;          // and what a strip must begin at a multiple of.
  int64_t element_size = 0;  // Of x,
  int64_t ring_size = 0;     // and of the ring's elements. It is 0 if x is read where it lies.
  double work = 0;           // In multiply-adds of float32,
  double fill_work = 0;      // and what one element of the ring takes of that.
};

class DepthwiseTiling {
 public:
  struct Task {
    int worker;
    int64_t band;  // Counted through all images. A worker's next task is likely to have the same.
    int64_t image;
    Range rows;        // Of y,
    Range input_rows;  // and those of x that they read.
    Range channels;
    LineRing ring;  // With no ring, the lines are the image's own rows.
  };
  struct Pass {
    Range rows;    // Of y.
    Range pixels;  // The same, counted through all images.
    Range fresh;   // The rows of x that it reads, and that are not in the ring yet.
  };

  void Prepare(const DepthwiseProblem& problem, int threads);

  // The most of each, for the size of scratch memory. All are 0 if y is empty.
  int64_t strip() const { return strip_; }  // A multiple of the unit.
  int64_t pass_rows() const { return pass_rows_; }
  int64_t ring_lines() const { return ring_lines_; }
  int64_t band_input_rows() const { return band_input_rows_; }

  // Calls run(task) for each, on any thread.
  template <class Run>
  void ForEachTask(ThreadPool& pool, const Run& run) const {
    const auto run_share = [&](int64_t share, int worker) {
      // The caller begins first, so it takes the larger share.
      const int64_t end = DivideUp(tasks_ * (share + 1), shares_);
      for (int64_t index = DivideUp(tasks_ * share, shares_); index < end; ++index)
        run(TaskAt(index, worker));
    };
    if (parallel_) return pool.ParallelFor(shares_, run_share);
    for (int64_t share = 0; share < shares_; ++share) run_share(share, 0);
  }

  // Calls run(pass) for each, from the top.
  template <class Run>
  void ForEachPass(const Task& task, const Run& run) const {
    int64_t filled = task.input_rows.begin;
    for (int64_t row = task.rows.begin; row < task.rows.end; row += pass_rows_) {
      ThrowIfInterrupted();
      const Range rows = {row, std::min(row + pass_rows_, task.rows.end)};
      const Range read = InputRows(rows);
      const int64_t first = (task.image * height().outputs + row) * width().outputs;
      run(Pass{rows,
               {first, first + rows.size() * width().outputs},
               {std::max(filled, read.begin), read.end}});
      filled = read.end;
    }
  }

  // Calls fill(rows, line) for the pass's fresh rows, in pieces that take neighbouring lines from
  // that one on. Unless `joined`, each piece is one row.
  template <class Fill>
  void FillRing(const Task& task, const Pass& pass, bool joined, const Fill& fill) const {
    for (int64_t row = pass.fresh.begin; row < pass.fresh.end && width().inputs > 0;) {
      const int64_t line = task.ring.LineOf(row);
      const int64_t end = joined ? std::min(pass.fresh.end, row + ring_lines_ - line) : row + 1;
      fill(Range{row, end}, line);
      row = end;
    }
  }

 private:
  const WindowAxis& height() const { return problem_.window.height(); }
  const WindowAxis& width() const { return problem_.window.width(); }
  bool SharesRows(int threads) const;
  void SplitIntoTasks(int threads);
  void SplitIntoPasses();
  Task TaskAt(int64_t index, int worker) const;
  Range InputRows(Range outputs) const;

  DepthwiseProblem problem_;
  bool parallel_ = false;
  int64_t bands_ = 0;  // Of one image.
  int64_t strips_ = 0;
  int64_t tasks_ = 0;
  int64_t shares_ = 0;  // The tasks of one stay on one thread.
  int64_t strip_ = 0;
  int64_t pass_rows_ = 0;
  int64_t ring_lines_ = 0;
  int64_t band_input_rows_ = 0;
};

}  // namespace rt2
