// Reduce and Cumulate. Totals are kept in 64 bits, as on the CPU, and in an order that depends only
// on the shapes.
#include "runtime_rt2/cuda/kernels/grid.cuh"
#include "runtime_rt2/cuda/kernels/values.cuh"
#include "runtime_rt2/format/steps_generated.h"

namespace rt2::cuda {
namespace {

using fb::ReduceOp;

// About as many threads as a large GPU holds at once.
constexpr int64_t kEnoughThreads = 1 << 18;

// Calls launch(Wide{}) for the type of the totals.
template <class Launcher>
void VisitWideType(DataType dtype, Launcher launch) {
  if (IsFloat(dtype)) return launch(double{});
  dtype == DataType::kUint64 ? launch(uint64_t{}) : launch(int64_t{});
}

template <class Wide>
__device__ Wide LoadWide(const std::byte* address, DataType dtype) {
  const Value value = LoadValue(address, dtype);
  return VisitHeldType(dtype, [&]<class T>(T) { return static_cast<Wide>(value.as<T>()); });
}

// The total of some terms, with the position of the extreme one.
template <class Wide>
struct Total {
  Wide value;
  int position;  // -1 if there are no terms.
};

template <class Wide>
__device__ Total<Wide> Combine(const Reduction& how, Total<Wide> a, Total<Wide> b) {
  if (a.position < 0) return b;
  if (b.position < 0) return a;
  if (how.op == ReduceOp::Sum || how.op == ReduceOp::Mean) return {Sum(a.value, b.value), 0};
  if (how.op == ReduceOp::Prod) return {Product(a.value, b.value), 0};
  if (a.value == b.value || (IsNan(a.value) && IsNan(b.value))) {
    return (a.position > b.position) == how.last_index ? a : b;
  }
  const bool largest = how.op == ReduceOp::Max || how.op == ReduceOp::ArgMax;
  return IsNan(a.value) || (largest ? a.value > b.value : a.value < b.value) ? a : b;
}

// Each result is shared by `lanes` threads of a block, and by `parts` blocks. With several parts,
// a second launch combines what those left in `partial`.
struct ReduceJob {
  Reduction how;
  Grid kept;
  Grid terms;
  Strided arrays[2];  // x and y, along the kept axes.
  Strided along_terms;
  int lanes;
  int lane_stride;  // In threads. Neighbours read neighbouring elements.
  Divisor parts;
  std::byte* partial;
  uint32_t partial_count;  // For each result. Not 0 in the second launch.
};

template <class Wide>
__device__ Total<Wide> ShareOf(const ReduceJob& job, uint32_t result, uint32_t first) {
  const uint32_t step = job.lanes * job.parts.value();
  Total<Wide> total = {0, -1};
  if (job.partial_count != 0) {
    const auto* partial = reinterpret_cast<const Total<Wide>*>(job.partial);
    for (uint32_t i = first; i < job.partial_count; i += step) {
      total = Combine(job.how, total, partial[result * job.partial_count + i]);
    }
    return total;
  }
  const std::byte* x = job.arrays[0].At(job.kept.At(result));
  for (uint32_t i = first; i < job.terms.count; i += step) {
    const Wide term =
        LoadWide<Wide>(x + job.along_terms.Offset(job.terms.At(i)), job.arrays[0].dtype);
    total = Combine<Wide>(job.how, total, {term, static_cast<int>(i)});
  }
  return total;
}

template <class Wide>
__global__ void Reduce(const __grid_constant__ ReduceJob job) {
  __shared__ Total<Wide> totals[kBlock];
  AwaitPredecessor();
  const int results_in_block = kBlock / job.lanes;
  const int lane = threadIdx.x / job.lane_stride % job.lanes;
  uint32_t group = blockIdx.x;
  const uint32_t part = job.parts.Take(group);
  const uint32_t result =
      group * results_in_block +
      (job.lane_stride == 1 ? threadIdx.x / job.lanes : threadIdx.x % results_in_block);
  Total<Wide>& total = totals[threadIdx.x];
  total = {0, -1};
  if (result < job.kept.count) total = ShareOf<Wide>(job, result, part * job.lanes + lane);
  for (int half = job.lanes / 2; half > 0; half /= 2) {
    __syncthreads();
    if (lane < half) total = Combine(job.how, total, totals[threadIdx.x + half * job.lane_stride]);
  }
  if (lane != 0 || result >= job.kept.count) return;
  if (job.parts.value() > 1) {
    reinterpret_cast<Total<Wide>*>(job.partial)[result * job.parts.value() + part] = total;
    return;
  }
  const Strided& y = job.arrays[1];
  if (job.how.op == ReduceOp::Mean) total.value /= static_cast<Wide>(job.terms.count);
  StoreValue(job.how.op >= ReduceOp::ArgMax ? Value::Of(int64_t{total.position})
                                            : CastTo(y.dtype, total.value),
             y.At(job.kept.At(result)), y.dtype);
}

template <class Wide>
void LaunchReduce(const ReduceJob& job, cudaStream_t stream) {
  const int64_t groups = DivideUp(job.kept.count, kBlock / job.lanes);
  Launch<Reduce<Wide>>({groups * job.parts.value()}, job, stream);
}

struct CumulateJob {
  bool product;
  Grid lines;
  Strided arrays[2];  // x, y.
  int64_t steps[2];
  int64_t length;
};

// A warp takes a line.
template <class Wide>
__global__ void Cumulate(const __grid_constant__ CumulateJob job) {
  AwaitPredecessor();
  const uint32_t line = blockIdx.x * (kBlock / kWarp) + threadIdx.x / kWarp;
  if (line >= job.lines.count) return;
  const int lane = threadIdx.x % kWarp;
  const Position position = job.lines.At(line);
  const auto& [x, y] = job.arrays;
  const auto combine = [&](Wide a, Wide b) { return job.product ? Product(a, b) : Sum(a, b); };
  Wide carried = job.product ? 1 : 0;
  for (int64_t i = lane; i - lane < job.length; i += kWarp) {
    Wide total = i < job.length ? LoadWide<Wide>(x.At(position) + i * job.steps[0], x.dtype) : 0;
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const Wide before = __shfl_up_sync(kWholeWarp, total, distance);
      if (lane >= distance) total = combine(before, total);
    }
    total = combine(carried, total);
    if (i < job.length)
      StoreValue(CastTo(y.dtype, total), y.At(position) + i * job.steps[1], y.dtype);
    carried = __shfl_sync(kWholeWarp, total, kWarp - 1);
  }
}

}  // namespace

void LaunchReduce(const Reduction& reduction, const BoundView& x, const BoundView& y,
                  std::byte* scratch, cudaStream_t stream) {
  constexpr int64_t kTermsWorthABlock = 16 * kBlock;
  constexpr int64_t kMostPartials = kReduceScratchBytes / sizeof(Total<double>);
  ReduceJob job = {reduction};
  job.kept = MakeGrid({&x, &y}, job.arrays, ~reduction.axes);
  job.terms = MakeGrid({&x}, &job.along_terms, reduction.axes);
  const int64_t results = job.kept.count;
  const bool across = job.kept.rank > 0 && job.terms.rank > 0 &&
                      std::abs(job.arrays[0].steps[0]) < std::abs(job.along_terms.steps[0]);
  const int64_t wanted = std::max<int64_t>(kEnoughThreads / results, across ? 1 : kWarp);
  job.lanes = std::bit_floor(static_cast<uint32_t>(std::min<int64_t>(
      {wanted, job.terms.count, across && results >= 16 ? kBlock / 16 : kBlock})));
  job.lane_stride = across ? kBlock / job.lanes : 1;
  job.parts = Divisor(std::max<int64_t>(
      std::min({job.terms.count / kTermsWorthABlock, wanted / job.lanes, kMostPartials / results}),
      1));
  job.partial = scratch;
  VisitWideType(x.dtype, [&]<class Wide>(Wide) {
    LaunchReduce<Wide>(job, stream);
    if (job.parts.value() == 1) return;
    job.partial_count = std::exchange(job.parts, Divisor(1)).value();
    LaunchReduce<Wide>(job, stream);
  });
}

void LaunchCumulate(ReduceOp op, size_t axis, const BoundView& x, const BoundView& y,
                    cudaStream_t stream) {
  CumulateJob job = {op == ReduceOp::Prod};
  job.lines = MakeGrid({&x, &y}, job.arrays, ~(1U << axis));
  job.steps[0] = x.strides[axis] * x.element_size();
  job.steps[1] = y.strides[axis] * y.element_size();
  job.length = x.dims[axis];
  VisitWideType(x.dtype, [&]<class Wide>(Wide) {
    Launch<Cumulate<Wide>>(ThreadForEach(int64_t{job.lines.count} * kWarp), job, stream);
  });
}

}  // namespace rt2::cuda
