#include "compiler/model_io/gears.h"

#include <algorithm>

#include "compiler/model_io/flag_syntax.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Kind = Gears::Kind;

constexpr size_t kMaxGears = 100;

struct GearFlag {
  Kind kind;
  std::string_view name;
  std::string_view value;
};

std::optional<GearFlag> GivenFlag(const IoOptions& options) {
  std::vector<GearFlag> flags = {
      {Kind::kBatch, "dynamic_batch_size", options.dynamic_batch_size},
      {Kind::kImageSize, "dynamic_image_size", options.dynamic_image_size},
      {Kind::kDims, "dynamic_dims", options.dynamic_dims}};
  std::erase_if(flags, [](const GearFlag& flag) { return flag.value.empty(); });
  if (flags.size() > 1) {
    throw Error(Code::kInvalidArgument,
                "--{} and --{} exclude each other; --dynamic_dims alone can say both",
                flags[0].name, flags[1].name);
  }
  return flags.empty() ? std::nullopt : std::optional(flags[0]);
}

void RequireOpenAxes(const GearFlag& flag, const InputShape& shape,
                     const std::vector<uint32_t>& open) {
  const bool batch_alone = open == std::vector<uint32_t>{0};
  const bool image_alone = shape.dims.size() == 4 && (open == std::vector<uint32_t>{2, 3} ||
                                                      open == std::vector<uint32_t>{1, 2});
  if (open.empty() || flag.kind == Kind::kDims ||
      (flag.kind == Kind::kBatch ? batch_alone : image_alone))
    return;
  throw Error(Code::kInvalidArgument,
              "with --{}, --input_shape must give '{}' -1 for {} and nothing else; --dynamic_dims "
              "allows any axes",
              flag.name, shape.name,
              flag.kind == Kind::kBatch ? "its first size" : "its height and width");
}

std::vector<Gears::Slot> Slots(const GearFlag& flag, std::span<const InputShape> shapes) {
  std::vector<Gears::Slot> slots;
  for (uint32_t input = 0; input < shapes.size(); ++input) {
    std::vector<uint32_t> open;
    for (uint32_t axis = 0; axis < shapes[input].dims.size(); ++axis) {
      if (shapes[input].dims[axis] == kSizeBounds) open.push_back(axis);
    }
    RequireOpenAxes(flag, shapes[input], open);
    for (uint32_t i = 0; i < open.size(); ++i) {
      slots.push_back(
          {input, open[i], flag.kind == Kind::kDims ? static_cast<uint32_t>(slots.size()) : i});
    }
  }
  if (slots.empty()) {
    throw Error(Code::kInvalidArgument,
                "--{} needs --input_shape with -1 for each size that the gears give", flag.name);
  }
  return slots;
}

}  // namespace

std::optional<Gears> ParseGears(const IoOptions& options, std::span<const InputShape> shapes) {
  const std::optional<GearFlag> flag = GivenFlag(options);
  if (!flag) return std::nullopt;
  Gears gears = {.kind = flag->kind, .slots = Slots(*flag, shapes)};
  const size_t width = gears.slots.back().column + 1;
  for (const std::string& text : SplitList(flag->value, flag->kind == Kind::kBatch ? ',' : ';')) {
    const Ints gear = ParseSizes(flag->name, text, 1);
    if (gear.size() != width) {
      throw Error(Code::kInvalidArgument,
                  "--{}: the gear '{}' has {} sizes, but --input_shape leaves {} open", flag->name,
                  text, gear.size(), width);
    }
    if (std::ranges::count(gears.values, gear) > 0) {
      throw Error(Code::kInvalidArgument, "--{} lists the gear '{}' twice; keep one", flag->name,
                  text);
    }
    gears.values.push_back(gear);
  }
  if (gears.values.size() < 2 || gears.values.size() > kMaxGears) {
    throw Error(Code::kInvalidArgument,
                "--{} takes 2 to {} gears, not {}; --input_shape alone gives one shape, a range or "
                "any size",
                flag->name, kMaxGears, gears.values.size());
  }
  return gears;
}

Gears PlaceGears(Gears gears, std::span<const InputShape> shapes, Graph& graph) {
  for (Gears::Slot& slot : gears.slots) {
    Node& input = InputNamed(graph, "input_shape", shapes[slot.input].name);
    slot.input = static_cast<uint32_t>(input.attr<int64_t>("index"));
    Ints column;
    for (const Ints& gear : gears.values) column.push_back(gear[slot.column]);
    const auto [least, most] = std::ranges::minmax(column);
    TensorType type = input.output()->type();
    type.dims->at(slot.axis) = InputSize(input.name(), slot.axis, {least, most});

    // Slots that are equal in every gear get one name, which lets lowering treat them as one size.
    const auto* hinted = std::get_if<std::vector<std::string>>(input.FindAttr(Graph::kDimNames));
    std::vector<std::string> names = hinted != nullptr ? *hinted : std::vector<std::string>();
    names.resize(type.dims->size());
    names[slot.axis] = rt2::Join(column, "|");
    graph.SetAttr(input, Graph::kDimNames, std::move(names));
    graph.SetType(*input.output(), std::move(type));
  }
  return gears;
}

void FitGearsToNv12(std::optional<Gears>& gears, std::span<Node* const> images) {
  std::vector<int64_t> geared;
  for (const Node* image : images) {
    const Dims& dims = image->output()->dims();
    if (dims[1].is_constant() && dims[2].is_constant()) continue;
    const int64_t index = geared.emplace_back(image->attr<int64_t>("index"));
    if (!gears || gears->kind != Kind::kImageSize ||
        std::ranges::count(gears->slots, index, &Gears::Slot::input) == 0) {
      throw Error(Code::kInvalidArgument,
                  "YUV420SP_U8 needs the height and width of '{}'; fix them with --input_shape, or "
                  "list them in --dynamic_image_size",
                  image->name());
    }
  }
  if (geared.empty()) return;
  if (gears->slots.size() != 2 * geared.size()) {
    throw Error(Code::kInvalidArgument,
                "--dynamic_image_size cannot size both a YUV420SP_U8 image and an input of another "
                "kind; fix the sizes of one, or give the image as RGB888_U8");
  }
  Ints rows;
  for (Ints& gear : gears->values) {
    if (gear[0] % 2 != 0 || gear[1] % 2 != 0) {
      throw Error(Code::kInvalidArgument,
                  "--dynamic_image_size: YUV420SP_U8 needs an even height and width, not '{}'",
                  rt2::Join(gear, ","));
    }
    rows.push_back(gear[0] = gear[0] / 2 * 3);
  }
  for (Node* image : images) {
    if (image->output()->dims()[1].is_constant()) continue;
    auto names = image->attr<std::vector<std::string>>(Graph::kDimNames);
    names[1] = rt2::Join(rows, "|");
    image->graph().SetAttr(*image, Graph::kDimNames, std::move(names));
  }
  InferGraph(images.front()->graph());
}

}  // namespace ge
