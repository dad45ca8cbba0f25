// Runs a loaded model on NumPy arrays, in place, for aclruntime. In Python the calls of ACL for one
// run would take longer than a small model does.
#include <pybind11/numpy.h>

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "python/acl/bindings.h"
#include "python/acl/calls.h"
#include "runtime_rt2/base/printable.h"

namespace ge::pyacl {
namespace {

void Check(aclError status) {
  if (status == ACL_SUCCESS) return;
  const char* cause = aclGetRecentErrMsg();
  throw std::runtime_error(rt2::Printable(cause != nullptr ? cause : "ACL failed", "\n\t"));
}

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* object) const { kDestroy(object); }
};
template <class T, auto kDestroy>
using Owned = std::unique_ptr<T, Destroyer<kDestroy>>;
using Memory = Owned<void, aclrtFree>;

class Dataset {
 public:
  explicit Dataset(size_t count) {
    for (size_t i = 0; i < count; ++i) {
      buffers_.emplace_back(aclCreateDataBuffer(nullptr, 0));
      Check(aclmdlAddDatasetBuffer(get(), buffer(i)));
    }
  }

  aclmdlDataset* get() const { return dataset_.get(); }
  aclDataBuffer* buffer(size_t index) const { return buffers_[index].get(); }
  void Point(size_t index, const void* data, size_t bytes) const {
    Check(aclUpdateDataBuffer(buffer(index), const_cast<void*>(data), bytes));
  }

 private:
  std::vector<Owned<aclDataBuffer, aclDestroyDataBuffer>> buffers_;
  Owned<aclmdlDataset, aclmdlDestroyDataset> dataset_{aclmdlCreateDataset()};
};

// What one run at a time needs.
struct Datasets {
  Dataset inputs, outputs;
  Memory gear_input;
};

// Its members are guarded by the GIL, which only aclmdlExecute runs without.
class Runner {
 public:
  // An input is (dtype, bytes) and an output (dtype, shape), with None where runs may differ.
  // `gear_bytes` is the size of the extra input of a model with gears, or 0.
  Runner(uint32_t model, const py::list& inputs, const py::list& outputs, size_t gear_bytes)
      : model_(model), gear_bytes_(gear_bytes) {
    for (const py::handle port : inputs) {
      const auto [dtype, bytes] = port.cast<std::pair<py::dtype, py::object>>();
      inputs_.push_back({dtype, bytes.is_none() ? -1 : bytes.cast<py::ssize_t>()});
    }
    for (const py::handle port : outputs) {
      const auto [dtype, shape] = port.cast<std::pair<py::dtype, py::object>>();
      outputs_.push_back({dtype});
      if (!shape.is_none()) outputs_.back().dims = DimsFromPython(shape);
    }
    aclrtRunMode mode = ACL_HOST;
    Check(aclrtGetRunMode(&mode));
    memory_is_the_hosts_ = mode == ACL_DEVICE;
  }

  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // Returns None, having done nothing, unless each feed is an array that can be read as it is.
  // set_gear(dataset) returns a status.
  py::object Run(const py::object& feeds, const py::object& set_gear) {
    const py::tuple arrays(feeds);  // Another thread may change a list.
    if (!AreReady(arrays)) return py::none();
    std::unique_ptr<Datasets> sets = TakeDatasets();
    for (size_t i = 0; i < inputs_.size(); ++i) SetInput(sets->inputs, i, arrays[i]);
    if (!set_gear.is_none()) Check(set_gear(ToPython(sets->inputs.get())).cast<aclError>());
    py::list results(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i].dims) {
        const py::array result(outputs_[i].dtype, *outputs_[i].dims);
        sets->outputs.Point(i, result.data(), result.nbytes());
        results[i] = result;
      } else {
        sets->outputs.Point(i, nullptr, 0);  // ACL allocates it.
      }
    }
    std::vector<Memory> allocated = Execute(*sets);
    for (size_t i = 0; i < allocated.size(); ++i) {
      if (!outputs_[i].dims) results[i] = Adopt(sets->outputs, i, std::move(allocated[i]));
    }
    idle_.push_back(std::move(sets));
    return results;
  }

  py::list Milliseconds() const {
    py::list list;
    for (const float time : milliseconds_) list.append(time);
    return list;
  }
  void ForgetTimes() { milliseconds_.clear(); }

 private:
  struct Input {
    py::dtype dtype;
    py::ssize_t bytes;  // -1 for any.
  };
  struct Output {
    py::dtype dtype;
    std::optional<std::vector<int64_t>> dims;
  };

  bool AreReady(const py::tuple& feeds) const {
    constexpr int kFlags =
        py::detail::npy_api::NPY_ARRAY_C_CONTIGUOUS_ | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
    if (feeds.size() != inputs_.size()) return false;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!py::isinstance<py::array>(feeds[i])) return false;
      const py::array array = feeds[i];
      if ((array.flags() & kFlags) != kFlags || !array.dtype().equal(inputs_[i].dtype))
        return false;
      if (inputs_[i].bytes >= 0 && array.nbytes() != inputs_[i].bytes) return false;
    }
    return true;
  }

  std::unique_ptr<Datasets> TakeDatasets() {
    if (!idle_.empty()) {
      std::unique_ptr<Datasets> sets = std::move(idle_.back());
      idle_.pop_back();
      return sets;
    }
    auto sets = std::make_unique<Datasets>(
        Datasets{Dataset(inputs_.size() + (gear_bytes_ > 0 ? 1 : 0)), Dataset(outputs_.size())});
    if (gear_bytes_ > 0) {
      void* memory = nullptr;
      Check(aclrtMalloc(&memory, gear_bytes_, ACL_MEM_MALLOC_NORMAL_ONLY));
      sets->gear_input.reset(memory);
      sets->inputs.Point(inputs_.size(), memory, gear_bytes_);
    }
    return sets;
  }

  void SetInput(const Dataset& dataset, size_t index, const py::array& array) const {
    dataset.Point(index, array.data(), array.nbytes());
    if (inputs_[index].bytes >= 0 || gear_bytes_ > 0) return;
    // Only its dims count.
    const Owned<aclTensorDesc, aclDestroyTensorDesc> desc(aclCreateTensorDesc(
        ACL_DT_UNDEFINED, static_cast<int>(array.ndim()), array.shape(), ACL_FORMAT_ND));
    Check(aclmdlSetDatasetTensorDesc(dataset.get(), desc.get(), index));
  }

  // Returns the memory that ACL allocated, by output.
  std::vector<Memory> Execute(const Datasets& sets) {
    constexpr size_t kMostTimes = size_t{1} << 20;  // A server never asks for them.
    using Clock = std::chrono::steady_clock;
    std::vector<Memory> allocated;
    std::chrono::duration<float, std::milli> time{};
    Check(gil::WithoutGil([&] {
      const Clock::time_point start = Clock::now();
      const aclError status = aclmdlExecute(model_, sets.inputs.get(), sets.outputs.get());
      time = Clock::now() - start;
      for (size_t i = 0; i < outputs_.size(); ++i) {
        if (outputs_[i].dims) continue;
        allocated.resize(outputs_.size());
        allocated[i].reset(aclGetDataBufferAddr(sets.outputs.buffer(i)));
      }
      return status;
    }));
    if (milliseconds_.size() == kMostTimes) milliseconds_.pop_front();
    milliseconds_.push_back(time.count());
    return allocated;
  }

  py::array Adopt(const Dataset& dataset, size_t index, Memory memory) const {
    const aclTensorDesc* desc = aclmdlGetDatasetTensorDesc(dataset.get(), index);
    std::vector<int64_t> dims(aclGetTensorDescNumDims(desc));
    for (size_t axis = 0; axis < dims.size(); ++axis)
      Check(aclGetTensorDescDimV2(desc, axis, &dims[axis]));
    // A small result would hold on to the room for the largest gear.
    const size_t bytes = aclGetTensorDescSize(desc);
    if (memory_is_the_hosts_ && 2 * bytes > aclGetDataBufferSizeV2(dataset.buffer(index))) {
      const py::capsule owner(memory.get(), [](void* data) { aclrtFree(data); });
      return {outputs_[index].dtype, std::move(dims), memory.release(), owner};
    }
    py::array copy(outputs_[index].dtype, std::move(dims));
    Check(aclrtMemcpy(copy.mutable_data(), bytes, memory.get(), bytes, ACL_MEMCPY_DEVICE_TO_HOST));
    return copy;
  }

  uint32_t model_;
  size_t gear_bytes_;
  bool memory_is_the_hosts_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<std::unique_ptr<Datasets>> idle_;
  std::deque<float> milliseconds_;
};

}  // namespace

void BindRunner(py::module_& module) {
  py::class_<Runner>(module, "Runner")
      .def(py::init<uint32_t, const py::list&, const py::list&, size_t>())
      .def("run", &Runner::Run)
      .def("milliseconds", &Runner::Milliseconds)
      .def("forget_times", &Runner::ForgetTimes);
}

}  // namespace ge::pyacl
