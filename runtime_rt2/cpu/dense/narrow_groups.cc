#include "runtime_rt2/cpu/dense/narrow_groups.h"

#include <algorithm>

#include "runtime_rt2/cpu/dense/depthwise_rows.h"
#include "runtime_rt2/cpu/gemm/packing.h"

namespace rt2 {

bool NarrowGroups::Applies(const GemmProblem& problem) {
  const int64_t group = problem.columns;
  const bool has_float_panels = problem.b.encoding() == Encoding::kPanels ||
                                (problem.b.widens() && !problem.kernel->rounds());
  return has_float_panels && problem.batches > 1 && group == problem.a.window()->channels &&
         group > 0 && RT2_DISPATCH(kDepthwiseKernels).widest_group % group == 0;
}

size_t NarrowGroups::Prepare(const GemmProblem& problem, int threads) {
  problem_ = problem;
  Window planes = *problem.a.window();
  planes.images *= planes.axes[0].outputs;
  planes.axes[0] = {.inputs = 1, .outputs = 1};
  planes.channels *= problem.batches;
  tiling_.Prepare({.window = planes,
                   .channels = planes.channels,
                   .strip = kDepthwiseStrip,
                   .unit = kPanelWidth,
                   .element_size = sizeof(float),
                   .work = kTapWork * problem.multiply_adds()},
                  threads);
  ScratchPlan scratch;
  filter_ = scratch.Add<float>(ScratchSize({problem.depth, tiling_.strip()}));
  if (problem.b.widens())
    widened_group_ =
        scratch.Add<std::byte>(ScratchSize({problem.depth, kPanelWidth, sizeof(float)}));
  return scratch.bytes();
}

void NarrowGroups::Run(const GemmData& data, const StepData& step) const {
  tiling_.ForEachTask(step.pool, [&](const DepthwiseTiling::Task& task) {
    RunTask(data, task, step.ScratchOf(task.worker));
  });
}

// Each group is stored as a panel of its own.
Panels NarrowGroups::GatherFilter(const GemmData& data, Range channels, std::byte* scratch) const {
  const int64_t width = problem_.columns;
  if (width == kPanelWidth && !problem_.b.widens()) {
    const AnyPanels stored = problem_.b.PanelsAt(data.b, channels.begin / width, 0, 0);
    return {reinterpret_cast<const float*>(stored.data), problem_.depth * kPanelWidth};
  }
  const Rows panels = {filter_.In(scratch), problem_.depth * kPanelWidth};
  if (channels.size() % kPanelWidth != 0)
    std::fill_n(panels.row(channels.size() / kPanelWidth), panels.stride, 0.0F);
  for (int64_t lane = 0; lane < channels.size(); lane += width) {
    const AnyPanels group = problem_.b.InFloat32(
        data.b, {(channels.begin + lane) / width, {0, problem_.depth}, {0, width}},
        widened_group_.In(scratch));
    CopyRows({group.data, kPanelWidth * sizeof(float)}, problem_.depth, width * sizeof(float),
             Rows{panels.row(lane / kPanelWidth) + lane % kPanelWidth, kPanelWidth});
  }
  return {panels.data, panels.stride};
}

void NarrowGroups::RunTask(const GemmData& data, const DepthwiseTiling::Task& task,
                           std::byte* scratch) const {
  const Window& window = *problem_.a.window();
  const auto& [depth, height, width] = window.axes;
  const int64_t plane = task.image % depth.outputs;
  const Range taps = depth.TapsInside(plane);
  const int64_t first_plane = taps.size() > 0 ? depth.InputAt(plane, taps.begin) : 0;
  const ConstRows x = {reinterpret_cast<const float*>(data.a), width.input_stride};
  DepthwiseRows job = {.height = height,
                       .width = width,
                       .x = x.At(0, task.image / depth.outputs * window.image_stride +
                                        first_plane * depth.input_stride + task.channels.begin),
                       .line_stride = height.input_stride,
                       .ring = task.ring,
                       .filter = GatherFilter(data, task.channels, scratch)
                                     .At(taps.begin * (problem_.depth / depth.kernel), 0),
                       .channels = task.channels.size(),
                       .group = problem_.columns,
                       .planes = taps.size(),
                       .plane_stride = taps.size() > 1 ? depth.dilation * depth.input_stride : 0};
  const EpilogueStrip strip(data.epilogue, task.channels);
  tiling_.ForEachPass(task, [&](const DepthwiseTiling::Pass& pass) {
    job.fused = strip.Fused(pass.pixels.begin);
    job.rows = pass.rows;
    job.y = strip.Output(pass.pixels.begin).As<float>();
    RT2_DISPATCH(kDepthwiseKernels).convolve(job);
    strip.Finish(job.y, pass.pixels);
  });
}

}  // namespace rt2
