#include "compiler/custom_ops/native.h"

#include <algorithm>
#include <filesystem>
#include <type_traits>
#include <utility>

#include "compiler/custom_ops/attribute_json.h"
#include "runtime_rt2/base/file.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

std::span<const char* const> Listed(const char* const (&names)[OMKIT_MAX_NAMES]) {
  return {names, std::ranges::find(names, nullptr)};
}

void Append(Ints& numbers, const std::string& text) {
  for (const unsigned char character : text) numbers.push_back(character);
  numbers.push_back(0);
}

void Append(Ints& numbers, const Ints& row) {
  numbers.push_back(std::ssize(row));
  numbers.insert(numbers.end(), row.begin(), row.end());
}

template <class Number>
void Append(Ints& numbers, Number number) {
  numbers.push_back(static_cast<int64_t>(number));
}

template <class Item>
Tensor VectorOf(const std::vector<Item>& items) {
  if constexpr (std::is_same_v<Item, double>) {
    return Tensor::FromFloats(DataType::kDouble, {std::ssize(items)}, items);
  } else {
    Ints numbers;
    for (const Item& item : items) Append(numbers, item);
    DataType dtype = std::is_same_v<Item, bool> ? DataType::kBool : DataType::kInt64;
    if (std::is_same_v<Item, std::string>) dtype = DataType::kUint8;
    return Tensor::FromInts(dtype, {std::ssize(numbers)}, numbers);
  }
}

struct ToTensor {
  Tensor operator()(const Tensor& tensor) const { return tensor.Aligned(); }
  Tensor operator()(const std::string& text) const { return VectorOf(std::vector{text}); }
  Tensor operator()(const Dims& /*expressions*/) const {
    throw Error(Code::kInternal, "a custom op's attribute holds expressions");
  }
  template <class Item>
  Tensor operator()(const std::vector<Item>& items) const {
    return VectorOf(items);
  }
  template <class Number>
  Tensor operator()(const Number& number) const {
    return VectorOf(std::vector{number}).Reshaped({});
  }
};

OmkitTensor WithoutData(const Value* value) {
  if (value == nullptr) return {.dtype = OMKIT_ABSENT};
  Ints dims;
  for (const Expr dim : value->dims()) dims.push_back(dim.constant().value_or(-1));
  return rt2::ToOmkitTensor(value->dtype(), dims, nullptr);
}

TensorType ReadType(const OpCall& call, const OmkitTensor& output, size_t index) {
  const auto dtype = static_cast<DataType>(output.dtype);
  if (!std::in_range<uint8_t>(output.dtype) || SizeOf(dtype) == 0 || output.rank < 0 ||
      output.rank > OMKIT_MAX_RANK) {
    call.Fail(Code::kPluginFailed, "its infer function must set the dtype and rank of output {}",
              index);
  }
  Dims dims;
  for (const int64_t size : std::span(output.dims, output.rank)) {
    dims.emplace_back(std::max<int64_t>(size, -1));
  }
  return {dtype, dims};
}

}  // namespace

std::vector<NativePart> LoadOpLibrary(const std::string& path) {
  // A copy, so that the code that is embedded is the code that was asked for shapes.
  const rt2::MappedFile mapped(path);
  const Tensor file(DataType::kUint8, {std::ssize(mapped.bytes())},
                    std::vector(mapped.bytes().begin(), mapped.bytes().end()));
  std::shared_ptr<const rt2::OpLibrary> library;
  try {
    library = std::make_shared<const rt2::OpLibrary>(file.bytes());
  } catch (const Error& error) {
    throw Error(error.code(), "cannot load the op library '{}': {}", path, error.what());
  }
  std::vector<NativePart> parts;
  for (const OmkitOp& table : library->ops()) {
    parts.push_back({std::filesystem::path(path).filename(), file, library, &table});
  }
  return parts;
}

std::optional<Prototype> NativePrototype(const OmkitOp& table) {
  if (table.inputs[0] == nullptr && table.outputs[0] == nullptr) return std::nullopt;
  if (table.infer == nullptr) {
    throw Error(Code::kPluginFailed, "it has a prototype, so it needs an infer function");
  }
  Prototype prototype = {.op_type = table.type};
  for (const char* port : Listed(table.inputs)) prototype.inputs.emplace_back(port);
  for (const char* port : Listed(table.outputs)) prototype.outputs.emplace_back(port);
  for (const char* attr : Listed(table.attrs)) prototype.attrs.push_back(ParseAttrDef(attr));
  if (std::ranges::count(prototype.outputs, PortDef::Arity::kOptional, &PortDef::arity) > 0) {
    throw Error(Code::kPluginFailed, "an output cannot be optional");
  }
  return prototype;
}

std::vector<Value*> PaddedInputs(const Node& node) {
  const std::vector<PortRange> ranges = InputRanges(node);
  std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
  inputs.resize(ranges.empty() ? 0 : ranges.back().first + ranges.back().count);
  return inputs;
}

std::vector<Tensor> AttributeTensors(const Node& node) {
  std::vector<Tensor> tensors;
  for (const AttrDef& def : node.def().attrs) {
    tensors.push_back(std::visit(ToTensor(), *node.FindAttr(def.name)));
  }
  return tensors;
}

std::vector<TensorType> InferNatively(const OpCall& call, const OmkitOp& table) {
  std::vector<OmkitTensor> inputs;
  for (const Value* input : PaddedInputs(call.node())) inputs.push_back(WithoutData(input));
  const std::vector<Tensor> values = AttributeTensors(call.node());
  std::vector<OmkitTensor> attrs;
  for (const Tensor& value : values) {
    attrs.push_back(rt2::ToOmkitTensor(value.dtype(), value.shape(), value.bytes().data()));
  }
  std::vector<OmkitTensor> outputs(call.node().output_count(), {.dtype = OMKIT_ABSENT});
  OmkitCall arguments = {.op = &table,
                         .inputs = inputs.data(),
                         .attrs = attrs.data(),
                         .outputs = outputs.data(),
                         .input_count = static_cast<int32_t>(inputs.size()),
                         .attr_count = static_cast<int32_t>(attrs.size()),
                         .output_count = static_cast<int32_t>(outputs.size())};
  if (const std::string refusal = rt2::CallOp(table.infer, arguments); !refusal.empty()) {
    call.Fail(Code::kShapeMismatch, "{}", refusal);
  }
  std::vector<TensorType> types;
  for (const OmkitTensor& output : outputs) types.push_back(ReadType(call, output, types.size()));
  return types;
}

}  // namespace ge
