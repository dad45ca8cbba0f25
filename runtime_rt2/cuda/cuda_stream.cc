// A CUDA stream, and the graphs that it has recorded.
#include "runtime_rt2/cuda/cuda_stream.h"

#include <exception>
#include <map>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/cuda/steps/context.h"
#include "runtime_rt2/cuda/steps/step.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2::cuda {
namespace {

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// Past this, all are forgotten, and the shapes that still come are recorded again.
constexpr size_t kMostGraphs = 1024;
// After so many failed recordings of a key, its kernels are always launched one by one.
constexpr int kMostFailures = 3;

struct Recording {
  GraphExec graph;
  int failures = 0;
};

class CudaStream final : public Stream {
 public:
  CudaStream(const fb::Plan& plan, Weights& weights, std::unique_ptr<Stream> host)
      : plan_(plan),
        host_(std::move(host)),
        stream_(Make<OwnedStream>(cudaStreamCreateWithFlags, cudaStreamDefault)),
        recorder_(Make<OwnedStream>(cudaStreamCreateWithFlags, cudaStreamNonBlocking)),
        context_(weights, stream_.get()) {}

  std::byte* Allocate(size_t bytes) override {
    const OnFirstGpu gpu;
    return AllocateGpuMemory(bytes).release();
  }

  void Free(std::byte* memory) noexcept override {
    cudaStreamSynchronize(stream_.get());
    cudaFree(memory);
    // Their keys hold addresses, which will hardly come again.
    graphs_.clear();
  }

  void Copy(void* to, const void* from, size_t bytes) override {
    const OnFirstGpu gpu;
    Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()));
  }

  void Wait() override {
    const OnFirstGpu gpu;
    context_.Wait();
  }

  std::unique_ptr<Kernel> MakeKernel(const fb::Step& step) override {
    return MakeStep(plan_, step, *this, *host_, context_);
  }

  // Recording costs several runs, so it waits until a key comes for the second time. By then the
  // weights are on the GPU, too.
  void Replay(std::span<const int64_t> key, const std::function<void()>& run) override {
    const OnFirstGpu gpu;
    key_.assign(key.begin(), key.end());
    const auto known = graphs_.find(key_);
    if (known == graphs_.end()) {
      run();
      if (graphs_.size() >= kMostGraphs) graphs_.clear();
      graphs_.try_emplace(key_);
      return;
    }
    Recording& recording = known->second;
    if (!recording.graph && recording.failures < kMostFailures) TryToRecord(run, recording);
    if (!recording.graph) return run();
    Check(cudaGraphLaunch(recording.graph.get(), stream_.get()));
  }

  DataType StoredType(const fb::View& view) const override { return NarrowestType(plan_, view); }

  void Widen(float* to, const std::byte* from, DataType stored, size_t count) override {
    const OnFirstGpu gpu;
    context_.BeginStep();
    const BoundView narrow =
        BoundView::Dense(const_cast<std::byte*>(from), stored, {static_cast<int64_t>(count)});
    Copy(to, context_.Densely(narrow, DataType::kFloat).data, count * sizeof(float));
  }

  void Narrow(std::byte* to, const float* from, DataType stored, size_t count) override {
    const OnFirstGpu gpu;
    context_.BeginStep();
    const BoundView wide = context_.Scratch(DataType::kFloat, {static_cast<int64_t>(count)});
    Copy(wide.data, from, count * sizeof(float));
    context_.Copy(wide, BoundView::Dense(to, stored, wide.dims));
  }

 private:
  // Any thread of the program can spoil a recording, with cudaDeviceSynchronize. Nothing has run by
  // then, and a failure that is the kernels' own comes again when they are launched.
  void TryToRecord(const std::function<void()>& run, Recording& recording) {
    const std::shared_lock lock(RecordingMutex(), std::try_to_lock);
    if (!lock) return;
    try {
      recording.graph = Record(run);
    } catch (const Error&) {
      cudaGetLastError();  // Or the next launch would report it.
      ++recording.failures;
    }
  }

  GraphExec Record(const std::function<void()>& run) {
    Check(cudaStreamBeginCapture(recorder_.get(), cudaStreamCaptureModeRelaxed));
    context_.set_stream(recorder_.get());
    std::exception_ptr failure;
    try {
      run();
    } catch (...) {
      failure = std::current_exception();
    }
    context_.set_stream(stream_.get());
    cudaGraph_t recorded = nullptr;
    const cudaError_t status = cudaStreamEndCapture(recorder_.get(), &recorded);
    const Graph graph(recorded);
    if (failure) std::rethrow_exception(failure);
    Check(status);
    return Make<GraphExec>(cudaGraphInstantiateWithFlags, graph.get(), 0ULL);
  }

  const fb::Plan& plan_;
  std::unique_ptr<Stream> host_;
  // It keeps its order with the default stream, on which callers prepare and read their tensors.
  // Recording on such a stream would make other threads' use of the default stream fail.
  OwnedStream stream_;
  OwnedStream recorder_;
  Context context_;
  std::map<std::vector<int64_t>, Recording> graphs_;
  std::vector<int64_t> key_;
};

}  // namespace

std::unique_ptr<Stream> MakeStream(const fb::Plan& plan, Weights& weights,
                                   std::unique_ptr<Stream> host) {
  const OnFirstGpu gpu;
  return std::make_unique<CudaStream>(plan, weights, std::move(host));
}

}  // namespace rt2::cuda
