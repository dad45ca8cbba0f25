// Loads and runs OM files of every format, without verifying their checksum.
// Seeds: tests/runtime/format*/*.om.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/format/loader.h"
#include "runtime_rt2/format/summary.h"
#include "runtime_rt2/model.h"

namespace {

constexpr size_t kMostInputBytes = size_t{1} << 18U;

// Each part has an allocation of its own, so that AddressSanitizer sees a step past its end.
rt2::Tensor Isolated(std::span<const std::byte> bytes) {
  rt2::Tensor copy{.data = rt2::SharedHostMemory(bytes.size()), .byte_size = bytes.size()};
  std::ranges::copy(bytes, copy.data.get());
  return copy;
}

// The integers are 1, and so are valid as indices and counts.
rt2::Tensor InputFor(const rt2::TensorInfo& info, int64_t open_size) {
  std::vector<int64_t> dims;
  const size_t element_size = rt2::SizeOf(info.dtype);
  size_t size = element_size;
  for (const rt2::DimInfo& dim : info.dims) {
    dims.push_back(std::clamp(open_size, dim.min, dim.max < 0 ? INT64_MAX : dim.max));
    if (__builtin_mul_overflow(size, dims.back(), &size) || size > kMostInputBytes) return {};
  }
  std::vector<std::byte> bytes(size);
  for (size_t i = 0; i < size; ++i) {
    const bool lowest = i % element_size == 0;
    bytes[i] = static_cast<std::byte>(rt2::IsFloat(info.dtype) ? 0x3C + i % 5 : lowest ? 1 : 0);
  }
  rt2::Tensor input = Isolated(bytes);
  input.dtype = info.dtype;
  input.dims = dims;
  return input;
}

void Run(const rt2::Model& model, int64_t open_size) {
  std::vector<rt2::Tensor> tensors;
  std::vector<rt2::TensorView> views;
  for (const rt2::TensorInfo& info : model.inputs()) tensors.push_back(InputFor(info, open_size));
  for (const rt2::Tensor& tensor : tensors) views.push_back(tensor.view());
  std::vector<rt2::StepRecord> profile;
  rt2::Session session = model.OpenSession();
  session.Run(views, &profile);
  if (model.states().empty()) {
    model.OutputDims(views);
  } else {
    session.Run(views);
    session.Rewind(session.length() / 2);
    session.Run(views);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    rt2::OmSections sections = rt2::SplitOm(std::as_bytes(std::span(data, size)));
    const rt2::Tensor plan = Isolated(sections.plan), weights = Isolated(sections.weights);
    sections.plan = plan.values<std::byte>();
    const rt2::VerifiedPlan loaded = rt2::LoadPlan(sections);
    rt2::FormatSummary(sections.version, *loaded.plan);
    const rt2::Model model =
        rt2::Model::FromPlan(loaded.bytes, weights.values<std::byte>(),
                             {.threads = 1, .memory_limit = 16U << 20U, .iteration_limit = 20});
    for (const int64_t open_size : {5, 2, 0}) Run(model, open_size);
  } catch (const rt2::Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}
