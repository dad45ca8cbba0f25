// The time and the allocations of a call through the C++ and ACL APIs, at a repeated shape.
// Usage: rt2_call_cost MODEL.om CALLS. The model has fixed shapes, and is fed zeros.
#include <acl/acl.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime_rt2/model.h"

namespace {

std::atomic<int64_t> allocations = 0;

template <class Call>
void Measure(const char* api, int64_t calls, const Call& call) {
  call();
  const int64_t allocations_before = allocations;
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls; ++i) call();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  std::printf("%s: %.3f us, %g allocations\n", api, time.count() / calls,
              static_cast<double>(allocations - allocations_before) / calls);
}

void Check(aclError status) {
  if (status != ACL_SUCCESS) throw std::runtime_error(aclGetRecentErrMsg());
}

struct Buffers final : rt2::OutputAllocator {
  void Add(size_t bytes) {
    Check(aclmdlAddDatasetBuffer(dataset,
                                 aclCreateDataBuffer(memory.emplace_back(bytes).data(), bytes)));
  }
  void* Allocate(size_t output, std::span<const int64_t>, size_t) override {
    return memory[output].data();
  }

  aclmdlDataset* dataset = aclmdlCreateDataset();
  std::vector<std::vector<std::byte>> memory;
};

void MeasureAll(const char* path, int64_t calls) {
  uint32_t id = 0;
  aclmdlDesc* desc = aclmdlCreateDesc();
  Check(aclrtSetDevice(0));
  Check(aclmdlLoadFromFile(path, &id));
  Check(aclmdlGetDesc(desc, id));
  const rt2::Model model(path);

  Buffers inputs, outputs;
  std::vector<aclmdlIODims> dims(model.inputs().size());
  std::vector<rt2::TensorView> views;
  for (size_t i = 0; i < dims.size(); ++i) {
    inputs.Add(aclmdlGetInputSizeByIndex(desc, i));
    Check(aclmdlGetInputDims(desc, i, &dims[i]));
    views.push_back(
        {model.inputs()[i].dtype, {dims[i].dims, dims[i].dimCount}, inputs.memory[i].data()});
  }
  for (size_t i = 0; i < model.outputs().size(); ++i)
    outputs.Add(aclmdlGetOutputSizeByIndex(desc, i));

  Measure("C++, own output memory", calls, [&] { model.Run(views, outputs); });
  Measure("C++", calls, [&] { model.Run(views); });
  Measure("ACL", calls, [&] { Check(aclmdlExecute(id, inputs.dataset, outputs.dataset)); });
}

}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  MeasureAll(argv[1], std::stoll(argv[2]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
