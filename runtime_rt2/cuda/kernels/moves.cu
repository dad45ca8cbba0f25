// Kernels that move elements: Copy, Iota, Gather and WeightedGather.
#include "runtime_rt2/cuda/kernels/floats.cuh"
#include "runtime_rt2/cuda/kernels/grid.cuh"

namespace rt2::cuda {
namespace {

// `size` is that of an element, or 0 if the two are floats of different types.
struct Mover {
  int size;
  DataType from_type;
  DataType to_type;

  static Mover For(const BoundView& from, const BoundView& to) {
    return {from.dtype == to.dtype ? static_cast<int>(to.element_size()) : 0, from.dtype, to.dtype};
  }

  // from(lane) is the address of each lane's element.
  template <class From>
  __device__ void Move(int lanes, From from, std::byte* to, int64_t step) const {
    const auto move_bits = [&]<class T>(T) {
      ForLanes(
          lanes, [&](int lane) { return *reinterpret_cast<const T*>(from(lane)); },
          [&](int lane, T bits) { *reinterpret_cast<T*>(to + lane * step) = bits; });
    };
    if (size == 1) return move_bits(uint8_t{});
    if (size == 2) return move_bits(uint16_t{});
    if (size == 4) return move_bits(uint32_t{});
    if (size == 8) return move_bits(uint64_t{});
    VisitFloatType(from_type, [&]<class T>(T) {
      ForLanes(
          lanes, [&](int lane) { return *reinterpret_cast<const T*>(from(lane)); },
          [&](int lane, T value) { StoreFloat(value, to + lane * step, to_type); });
    });
  }
};

struct CopyJob {
  Mover mover;
  LaneGrid grid;
  Strided arrays[2];  // To, from.
};

__global__ void Copy(const __grid_constant__ CopyJob job) {
  AwaitPredecessor();
  if (ThreadNumber() >= job.grid.count) return;
  const Position position = job.grid.At(ThreadNumber());
  const auto& [to, from] = job.arrays;
  const std::byte* source = from.At(position);
  job.mover.Move(
      job.grid.LanesAt(position), [&](int lane) { return source + lane * from.LaneStep(job.grid); },
      to.At(position), to.LaneStep(job.grid));
}

struct IotaJob {
  int64_t* y;
  int64_t stride;
  int64_t count;
};

__global__ void Iota(IotaJob job) {
  AwaitPredecessor();
  if (ThreadNumber() < job.count) job.y[ThreadNumber() * job.stride] = ThreadNumber();
}

struct GatherJob {
  static constexpr int kFirstIndex = 2;
  struct Axis {
    int64_t size;
    int64_t step;
  };

  Mover mover;
  const fb::Step* step;
  FaultReport report;
  int index_count;
  Axis axes[kMostIndices];
  LaneGrid grid;
  Strided arrays[kFirstIndex + kMostIndices];  // y, data, and the indices.
};

__global__ void Gather(const __grid_constant__ GatherJob job) {
  AwaitPredecessor();
  if (ThreadNumber() >= job.grid.count) return;
  const Position position = job.grid.At(ThreadNumber());
  const int lanes = job.grid.LanesAt(position);
  const std::byte* sources[LaneGrid::kMostLanes];
  const std::byte* first = job.arrays[1].At(position);
  ForLanes(
      lanes, [&](int lane) { return first + lane * job.arrays[1].LaneStep(job.grid); },
      [&](int lane, const std::byte* source) { sources[lane] = source; });
  for (int i = 0; i < job.index_count; ++i) {
    const Strided& indices = job.arrays[GatherJob::kFirstIndex + i];
    const std::byte* first_index = indices.At(position);
    const auto load = [&](int lane) -> int64_t {
      const std::byte* address = first_index + lane * indices.LaneStep(job.grid);
      if (indices.dtype == DataType::kInt32) return *reinterpret_cast<const int32_t*>(address);
      return *reinterpret_cast<const int64_t*>(address);
    };
    const GatherJob::Axis axis = job.axes[i];
    ForLanes(lanes, load, [&](int lane, int64_t index) {
      if (index >= -axis.size && index < axis.size) {
        sources[lane] += (index < 0 ? index + axis.size : index) * axis.step;
      } else if (atomicExch(job.report.claim, 1) == 0) {
        *job.report.fault = {job.step, index, axis.size};
      }
    });
  }
  job.mover.Move(
      lanes, [&](int lane) { return sources[lane]; }, job.arrays[0].At(position),
      job.arrays[0].LaneStep(job.grid));
}

struct WeightedGatherJob {
  const fb::Step* step;
  FaultReport report;
  bool maximum;
  GatherJob::Axis axis;
  int64_t taps;
  int64_t index_stride;  // From one tap to the next, in elements.
  int64_t weight_stride;
  Grid grid;
  Strided arrays[4];  // y, data, indices and weights.
};

__global__ void WeightedGather(const __grid_constant__ WeightedGatherJob job) {
  AwaitPredecessor();
  if (ThreadNumber() >= job.grid.count) return;
  const Position position = job.grid.At(ThreadNumber());
  const auto& [y, data, indices, weights] = job.arrays;
  const std::byte* first = data.At(position);
  const auto* own_indices = reinterpret_cast<const int64_t*>(indices.At(position));
  const std::byte* own_weights = weights.At(position);
  float total = 0;
  for (int64_t tap = 0; tap < job.taps; ++tap) {
    const int64_t index = own_indices[tap * job.index_stride];
    if (index < -job.axis.size || index >= job.axis.size) {
      if (atomicExch(job.report.claim, 1) == 0)
        *job.report.fault = {job.step, index, job.axis.size};
      return;
    }
    const std::byte* source = first + (index < 0 ? index + job.axis.size : index) * job.axis.step;
    const float weight = LoadFloat(own_weights, weights.dtype, tap * job.weight_stride);
    const float term = weight == 0 ? 0.0F : LoadFloat(source, data.dtype) * weight;
    if (tap > 0 && !job.maximum) {
      total += term;
    } else if (tap == 0 || term > total || isnan(term)) {
      total = term;
    }
  }
  StoreFloat(total, y.At(position), y.dtype);
}

}  // namespace

void LaunchCopy(const BoundView& from, const BoundView& to, cudaStream_t stream) {
  if (to.count() == 0) return;
  CopyJob job = {Mover::For(from, to)};
  job.grid = LaneGrid(MakeGrid({&to, &from}, job.arrays));
  Launch<Copy>(ThreadForEach(job.grid.count), job, stream);
}

void LaunchIota(const BoundView& y, cudaStream_t stream) {
  const IotaJob job = {reinterpret_cast<int64_t*>(y.data), y.strides[0], y.dims[0]};
  Launch<Iota>(ThreadForEach(job.count), job, stream);
}

void LaunchGather(const BoundView& data, std::span<const BoundView> indices, const BoundView& y,
                  const fb::Step& step, const FaultReport& report, cudaStream_t stream) {
  GatherJob job = {Mover::For(data, y), &step, report, static_cast<int>(indices.size())};
  std::vector<const BoundView*> arrays = {&y, &data};
  for (size_t i = 0; i < indices.size(); ++i) {
    const size_t axis = y.rank() + i;
    job.axes[i] = {data.dims[axis], data.strides[axis] * data.element_size()};
    arrays.push_back(&indices[i]);
  }
  job.grid = LaneGrid(MakeGrid(arrays, job.arrays));
  Launch<Gather>(ThreadForEach(job.grid.count), job, stream);
}

void LaunchWeightedGather(bool maximum, const BoundView& data, const BoundView& indices,
                          const BoundView& weights, const BoundView& y, const fb::Step& step,
                          const FaultReport& report, cudaStream_t stream) {
  const size_t last = y.rank();
  WeightedGatherJob job = {&step,
                           report,
                           maximum,
                           {data.dims[last], data.strides[last] * data.element_size()},
                           indices.dims[last],
                           indices.strides[last],
                           weights.strides[last]};
  job.grid = MakeGrid({&y, &data, &indices, &weights}, job.arrays);
  Launch<WeightedGather>(ThreadForEach(job.grid.count), job, stream);
}

}  // namespace rt2::cuda
