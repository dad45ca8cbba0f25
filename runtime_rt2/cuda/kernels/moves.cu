// Kernels that move elements: Copy, Iota and Gather.
#include "runtime_rt2/cuda/kernels/floats.cuh"
#include "runtime_rt2/cuda/kernels/grid.cuh"

namespace rt2::cuda {
namespace {

template <class T>
__device__ void MoveBits(const std::byte* from, std::byte* to) {
  *reinterpret_cast<T*>(to) = *reinterpret_cast<const T*>(from);
}

// `size` is that of an element, or 0 if the two are floats of different types.
struct Mover {
  int size;
  DataType from_type;
  DataType to_type;

  static Mover For(const Array& from, const Array& to) {
    return {from.dtype == to.dtype ? static_cast<int>(to.element_size()) : 0, from.dtype, to.dtype};
  }

  __device__ void Move(const std::byte* from, std::byte* to) const {
    if (size == 0) StoreFloat(LoadFloat(from, from_type), to, to_type);
    if (size == 1) MoveBits<uint8_t>(from, to);
    if (size == 2) MoveBits<uint16_t>(from, to);
    if (size == 4) MoveBits<uint32_t>(from, to);
    if (size == 8) MoveBits<uint64_t>(from, to);
  }
};

struct CopyJob {
  Mover mover;
  Grid grid;
  Strided arrays[2];  // To, from.
};

__global__ void Copy(const __grid_constant__ CopyJob job) {
  AwaitPredecessor();
  if (ThreadNumber() >= job.grid.count) return;
  const Position position = job.grid.At(ThreadNumber());
  job.mover.Move(job.arrays[1].At(position), job.arrays[0].At(position));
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
  Grid grid;
  Strided arrays[kFirstIndex + kMostIndices];  // y, data, and the indices.
};

__global__ void Gather(const __grid_constant__ GatherJob job) {
  AwaitPredecessor();
  if (ThreadNumber() >= job.grid.count) return;
  const Position position = job.grid.At(ThreadNumber());
  const std::byte* source = job.arrays[1].At(position);
  for (int i = 0; i < job.index_count; ++i) {
    const Strided& indices = job.arrays[GatherJob::kFirstIndex + i];
    const std::byte* address = indices.At(position);
    const int64_t index = indices.dtype == DataType::kInt64
                              ? *reinterpret_cast<const int64_t*>(address)
                              : *reinterpret_cast<const int32_t*>(address);
    const auto [size, step] = job.axes[i];
    if (index >= -size && index < size) {
      source += (index < 0 ? index + size : index) * step;
    } else if (atomicExch(job.report.claim, 1) == 0) {
      *job.report.fault = {job.step, index, size};
    }
  }
  job.mover.Move(source, job.arrays[0].At(position));
}

}  // namespace

void LaunchCopy(const Array& from, const Array& to, cudaStream_t stream) {
  if (to.count() == 0) return;
  CopyJob job = {Mover::For(from, to)};
  job.grid = MakeGrid({&to, &from}, job.arrays);
  Launch<Copy>(ThreadForEach(job.grid.count), job, stream);
}

void LaunchIota(const Array& y, cudaStream_t stream) {
  const IotaJob job = {reinterpret_cast<int64_t*>(y.data), y.strides[0], y.dims[0]};
  Launch<Iota>(ThreadForEach(job.count), job, stream);
}

void LaunchGather(const Array& data, std::span<const Array> indices, const Array& y,
                  const fb::Step& step, const FaultReport& report, cudaStream_t stream) {
  GatherJob job = {Mover::For(data, y), &step, report, static_cast<int>(indices.size())};
  std::vector<const Array*> arrays = {&y, &data};
  for (size_t i = 0; i < indices.size(); ++i) {
    const size_t axis = y.rank() + i;
    job.axes[i] = {data.dims[axis], data.strides[axis] * data.element_size()};
    arrays.push_back(&indices[i]);
  }
  job.grid = MakeGrid(arrays, job.arrays);
  Launch<Gather>(ThreadForEach(job.grid.count), job, stream);
}

}  // namespace rt2::cuda
