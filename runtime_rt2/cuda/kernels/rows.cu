// Kernels over rows: the epilogue, norms, softmax and the rotary embedding.
#include "runtime_rt2/cuda/kernels/activation.cuh"
#include "runtime_rt2/cuda/kernels/launch.cuh"
#include "runtime_rt2/cuda/kernels/masks.cuh"

namespace rt2::cuda {
namespace {

struct FinishJob {
  FloatRows x, y, bias, addend, after;
  Activation activation;
  bool gate;
  Divisor rows_per_after;
  Divisor octets;  // Of a row.
  uint32_t rows;
  int columns;
};

__global__ void Finish(const __grid_constant__ FinishJob job) {
  AwaitPredecessor();
  uint32_t row = ThreadNumber();
  const int column = job.octets.Take(row) * kOctet;
  if (row >= job.rows) return;
  const int count = job.columns - column;
  Octet value = job.x.Load(row, column, count);
  const auto add = [&](const Octet& other) { ForOctet([&](int i) { value[i] += other[i]; }); };
  if (job.bias) add(job.bias.Load(0, column, count));
  if (job.addend) add(job.addend.Load(row, column, count));
  Activate(job.activation, value);
  if (job.after) {
    const Octet after = job.after.Load(job.rows_per_after.Divide(row), column, count);
    ForOctet([&](int i) { value[i] = job.gate ? value[i] * after[i] : value[i] + after[i]; });
  }
  job.y.Store(value, row, column, count);
}

// A block takes a row. It makes several passes over it, of which the first fills the L1 cache.
Blocks BlockForEachRow(const BoundView& rows) {
  constexpr int64_t kMostThreads = 512;
  return {rows.dims[0],
          static_cast<int>(std::min(RoundUp(DivideUp(rows.dims[1], kOctet), kWarp), kMostThreads))};
}

// Calls body(column, columns that are left) for this thread's octets of the row.
template <class Body>
__device__ void ForOwnOctets(int columns, Body body) {
  for (int column = threadIdx.x * kOctet; column < columns; column += blockDim.x * kOctet) {
    body(column, columns - column);
  }
}

// Every thread gets the result. Each call in a kernel needs a `shared` of its own.
template <class Combine>
__device__ float AcrossBlock(float value, float* shared, Combine combine) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  if (blockDim.x == kWarp) return value;
  if (threadIdx.x % kWarp == 0) shared[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = shared[0];
  for (int warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, shared[warp]);
  return value;
}

__device__ float SumAcrossBlock(float value, float* shared) {
  return AcrossBlock(value, shared, [](float a, float b) { return a + b; });
}

struct NormalizeJob {
  FloatRows x, y, scale, shift;
  int columns;
  float epsilon;
  bool center;
};

__global__ void Normalize(const __grid_constant__ NormalizeJob job) {
  __shared__ float shared[2][kWarp];
  AwaitPredecessor();
  const uint32_t row = blockIdx.x;
  float mean = 0;
  if (job.center) {
    ForOwnOctets(job.columns, [&](int column, int count) {
      const Octet x = job.x.Load(row, column, count);
      mean += ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
    });
    mean = SumAcrossBlock(mean, shared[0]) / job.columns;
  }
  float squares = 0;
  ForOwnOctets(job.columns, [&](int column, int count) {
    const Octet x = job.x.Load(row, column, count);
    ForOctet([&](int i) { squares += i < count ? (x[i] - mean) * (x[i] - mean) : 0; });
  });
  const float inverse = rsqrtf(SumAcrossBlock(squares, shared[1]) / job.columns + job.epsilon);
  ForOwnOctets(job.columns, [&](int column, int count) {
    Octet x = job.x.Load(row, column, count);
    const Octet scale =
        job.scale ? job.scale.Load(0, column, count) : Octet{{1, 1, 1, 1, 1, 1, 1, 1}};
    const Octet shift = job.shift ? job.shift.Load(0, column, count) : Octet{};
    ForOctet([&](int i) { x[i] = (x[i] - mean) * inverse * scale[i] + shift[i]; });
    job.y.Store(x, row, column, count);
  });
}

struct SoftmaxJob {
  FloatRows x, y;
  int columns;
  Masks masks;
  uint32_t first_row;
  Divisor queries, heads;
  bool log;
};

__global__ void Softmax(const __grid_constant__ SoftmaxJob job) {
  __shared__ float shared[2][kWarp];
  AwaitPredecessor();
  const uint32_t row = blockIdx.x;
  uint32_t batch = job.first_row + row;
  const uint32_t query = job.queries.Take(batch);
  const uint32_t head = job.heads.Take(batch);
  const Heads& bias = job.masks.bias;
  const Heads& keep = job.masks.keep;
  const auto scores = [&](int column, int count) {
    Octet x = job.x.Load(row, column, count);
    ForOctet([&](int i) {
      const int64_t key = column + (i < count ? i : 0);
      const bool kept = !keep || keep.Row<uint8_t>(batch, head, query)[key * keep.strides[3]] != 0;
      const int64_t at = bias.Offset(batch, head, query) + key * bias.strides[3];
      const float added = bias ? LoadFloat(bias.data, bias.dtype, at) : 0;
      x[i] = i < count ? job.masks.Score(x[i], kept, added) : -INFINITY;
    });
    return x;
  };
  float largest = -INFINITY;
  ForOwnOctets(job.columns, [&](int column, int count) {
    const Octet x = scores(column, count);
    ForOctet([&](int i) { largest = fmaxf(largest, x[i]); });
  });
  largest = AcrossBlock(largest, shared[0], [](float a, float b) { return fmaxf(a, b); });
  float sum = 0;
  ForOwnOctets(job.columns, [&](int column, int count) {
    const Octet x = scores(column, count);
    ForOctet([&](int i) { sum += expf(x[i] - largest); });
  });
  sum = SumAcrossBlock(sum, shared[1]);
  const bool guarded = job.masks.guard_nan && isnan(sum);
  const float inverse = 1 / sum;
  ForOwnOctets(job.columns, [&](int column, int count) {
    Octet x = scores(column, count);
    if (job.log) {
      ForOctet([&](int i) { x[i] = x[i] - largest - logf(sum); });
    } else {
      ForOctet([&](int i) { x[i] = guarded ? 0 : expf(x[i] - largest) * inverse; });
    }
    job.y.Store(x, row, column, count);
  });
}

struct RotaryJob {
  Heads x, cos, sin, y;
  Divisor pairs, tokens, heads;
  uint32_t count;
};

__global__ void Rotary(const __grid_constant__ RotaryJob job) {
  AwaitPredecessor();
  uint32_t batch = ThreadNumber();
  if (batch >= job.count) return;
  const uint32_t low = job.pairs.Take(batch);
  const uint32_t high = low + job.pairs.value();
  const uint32_t token = job.tokens.Take(batch);
  const uint32_t head = job.heads.Take(batch);
  const auto at = [&](const Heads& array, uint32_t column) {
    return LoadFloat(array.data, array.dtype, array.Offset(batch, head, token) + column);
  };
  const float first = at(job.x, low) * at(job.cos, low) - at(job.x, high) * at(job.sin, low);
  const float second = at(job.x, high) * at(job.cos, high) + at(job.x, low) * at(job.sin, high);
  StoreFloat(first, job.y.data, job.y.dtype, job.y.Offset(batch, head, token) + low);
  StoreFloat(second, job.y.data, job.y.dtype, job.y.Offset(batch, head, token) + high);
}

}  // namespace

void LaunchFinish(const BoundEpilogue& epilogue, const BoundView& x, const BoundView& y,
                  cudaStream_t stream) {
  const FinishJob job = {.x = FloatRows(x),
                         .y = FloatRows(y),
                         .bias = FloatRows(epilogue.bias),
                         .addend = FloatRows(epilogue.addend),
                         .after = FloatRows(epilogue.after),
                         .activation = epilogue.activation,
                         .gate = epilogue.gate,
                         .rows_per_after = Divisor(epilogue.rows_per_after),
                         .octets = Divisor(DivideUp(y.dims[1], kOctet)),
                         .rows = static_cast<uint32_t>(y.dims[0]),
                         .columns = static_cast<int>(y.dims[1])};
  Launch<Finish>(ThreadForEach(y.dims[0] * job.octets.value()), job, stream);
}

void LaunchNormalize(const Normalization& how, const BoundView& x, const BoundView& y,
                     cudaStream_t stream) {
  const NormalizeJob job = {FloatRows(x),
                            FloatRows(y),
                            FloatRows(how.scale),
                            FloatRows(how.shift),
                            static_cast<int>(y.dims[1]),
                            how.epsilon,
                            how.center};
  Launch<Normalize>(BlockForEachRow(y), job, stream);
}

void LaunchSoftmax(const Masking& masking, const BoundView& x, const BoundView& y,
                   cudaStream_t stream, bool log) {
  SoftmaxJob job = {FloatRows(x), FloatRows(y), static_cast<int>(y.dims[1]), Masks(masking),
                    static_cast<uint32_t>(masking.first_row)};
  if (const BoundView& mask = masking.bias ? masking.bias : masking.keep) {
    job.queries = Divisor(mask.dims[2]);
    job.heads = Divisor(mask.dims[1]);
  }
  job.log = log;
  Launch<Softmax>(BlockForEachRow(y), job, stream);
}

void LaunchRotary(const BoundView& x, const BoundView& cos, const BoundView& sin,
                  const BoundView& y, cudaStream_t stream) {
  const RotaryJob job = {Heads(x),
                         Heads(cos),
                         Heads(sin),
                         Heads(y),
                         Divisor(y.dims[3] / 2),
                         Divisor(y.dims[2]),
                         Divisor(y.dims[1]),
                         static_cast<uint32_t>(y.count() / 2)};
  Launch<Rotary>(ThreadForEach(job.count), job, stream);
}

}  // namespace rt2::cuda
