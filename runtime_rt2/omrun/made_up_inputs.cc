#include "runtime_rt2/omrun/made_up_inputs.h"

#include <algorithm>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <type_traits>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/operand.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {
namespace {

using Shapes = std::vector<std::vector<int64_t>>;

// Which open sizes differ from the rest.
struct Layout {
  bool has_batch = true;             // The first axis is 1.
  std::optional<int64_t> channels;   // The second axis of three or more.
  std::optional<std::string> least;  // Sizes of this name get their least.
};

Shapes ShapesWith(const Model& model, int64_t size, const Layout& layout) {
  Shapes shapes;
  for (const TensorInfo& input : model.inputs()) {
    std::vector<int64_t>& dims = shapes.emplace_back();
    for (const DimInfo& dim : input.dims) {
      int64_t wanted = size;
      if (dims.empty() && layout.has_batch) wanted = 1;
      if (dims.size() == 1 && input.dims.size() > 2) wanted = layout.channels.value_or(size);
      if (dim.name == layout.least) wanted = 0;
      dims.push_back(std::max(dim.min, dim.max < 0 ? wanted : std::min(wanted, dim.max)));
    }
  }
  return shapes;
}

// The likeliest first.
std::vector<Layout> Layouts(const Model& model) {
  std::vector<Layout> layouts(1);
  // A decoder's mask is as long as its tokens only when its past is empty.
  std::set<std::string> names;
  for (const TensorInfo& input : model.inputs()) {
    for (size_t axis = 1; axis < input.dims.size(); ++axis) {
      if (input.dims[axis].size() < 0 && names.insert(input.dims[axis].name).second)
        layouts.push_back({.least = input.dims[axis].name});
    }
  }
  // Exporters leave open the channels of images, latents and mel spectra.
  for (const int64_t channels : {3, 1, 4, 80, 128}) layouts.push_back({.channels = channels});
  layouts.push_back({.has_batch = false});
  return layouts;
}

bool IsModest(const Shapes& shapes) {
  constexpr double kMostElements = 1 << 25;
  return std::ranges::all_of(shapes, [](const std::vector<int64_t>& dims) {
    double count = 1;
    for (const int64_t size : dims) count *= static_cast<double>(size);
    return count <= kMostElements;
  });
}

bool PassesChecks(const Model& model, const Shapes& shapes) {
  std::vector<TensorView> views;
  for (size_t i = 0; i < shapes.size(); ++i) views.push_back({model.inputs()[i].dtype, shapes[i]});
  try {
    model.OutputDims(views);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Shapes ChooseShapes(const Model& model) {
  Shapes ones = ShapesWith(model, 1, {});
  if (const fb::Gears* gears = model.plan().gears()) {
    for (const fb::GearSlot* slot : *gears->slots())
      ones[slot->input()][slot->axis()] = gears->values()->Get(slot->column());
    return ones;
  }
  for (const Layout& layout : Layouts(model)) {
    // The last two are a second of speech, and the frames of half a minute.
    for (const int64_t size : {128, 224, 256, 64, 32, 16, 8, 384, 16000, 3000}) {
      Shapes shapes = ShapesWith(model, size, layout);
      const bool feeds_something = !layout.least || std::ranges::count(shapes.front(), 0) == 0;
      if (feeds_something && IsModest(shapes) && PassesChecks(model, shapes)) return shapes;
    }
  }
  return ones;
}

// Integers are ones, which suit masks, indices and divisors alike. Bytes are pixels.
void Fill(const Tensor& tensor, std::minstd_rand& random) {
  VisitElementType(tensor.dtype, [&]<class T>(T) {
    for (T& element : tensor.values<T>()) {
      if constexpr (std::is_same_v<T, uint8_t>) {
        element = random() % 256;
      } else if constexpr (std::is_integral_v<T>) {
        element = 1;
      } else {
        element = ConvertElement<T>(static_cast<float>(random() % 255 + 1) / 256);
      }
    }
  });
}

}  // namespace

std::vector<Tensor> MakeUpInputs(const Model& model) {
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): timings should repeat.
  std::vector<Tensor> inputs;
  for (std::vector<int64_t>& dims : ChooseShapes(model)) {
    const DataType dtype = model.inputs()[inputs.size()].dtype;
    const size_t bytes = CheckedElementCount(dims) * SizeOf(dtype);
    Fill(inputs.emplace_back(Tensor{dtype, std::move(dims), CpuDevice().Allocate(bytes), bytes}),
         random);
  }
  return inputs;
}

}  // namespace rt2
