// Builds plans by hand, so that tests can also make those that no compiler would.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/model.h"

namespace rt2 {

class TestPlan {
 public:
  using Sizes = std::vector<int64_t>;
  using View = flatbuffers::Offset<fb::View>;

  // A new register.
  uint32_t Register(int64_t value) {
    registers_.push_back(value);
    return registers_.size() - 1;
  }

  // These three return a buffer. Inputs and outputs have fixed sizes.
  uint32_t Input(DataType dtype, const Sizes& dims) {
    std::vector<flatbuffers::Offset<fb::InputDim>> ranges;
    for (const int64_t size : dims) ranges.push_back(fb::CreateInputDim(builder, size, size));
    inputs_.push_back(fb::CreateInputDirect(builder, "x", static_cast<uint8_t>(dtype), &ranges));
    return Buffer(fb::BufferKind::Input, inputs_.size() - 1);
  }

  uint32_t Output(DataType dtype, const Sizes& dims) {
    results_.push_back(fb::CreateResult(builder, outputs_.size(), Registers(dims)));
    outputs_.push_back(fb::CreateOutputDirect(builder, "y", static_cast<uint8_t>(dtype), &dims));
    return Buffer(fb::BufferKind::Output, outputs_.size() - 1);
  }

  uint32_t Buffer(fb::BufferKind kind, uint32_t index = 0) {
    buffers_.emplace_back(kind, index);
    return buffers_.size() - 1;
  }

  // The next row of the weight table.
  void Weight(uint64_t offset, DataType dtype, const Sizes& dims, Encoding encoding) {
    weights_.push_back(fb::CreateWeightDirect(builder, offset, static_cast<uint8_t>(dtype), &dims,
                                              static_cast<uint8_t>(encoding)));
  }

  View ViewOf(uint32_t buffer, DataType dtype, const Sizes& dims, const Sizes& strides,
              int64_t offset = 0, int64_t base = 0, Encoding encoding = Encoding::kPlain) {
    const auto dim_registers = Registers(dims);
    const auto stride_registers = Registers(strides);
    return fb::CreateView(builder, buffer, static_cast<uint8_t>(dtype), Register(base),
                          Register(offset), dim_registers, stride_registers, {},
                          static_cast<uint8_t>(encoding));
  }

  template <class Op>
  void Step(flatbuffers::Offset<Op> op, const std::vector<View>& inputs,
            const std::vector<View>& outputs) {
    steps_.push_back(
        fb::CreateStepDirect(builder, fb::OpTraits<Op>::enum_value, op.Union(), &inputs, &outputs));
  }

  // The plan must outlive the model.
  Model Load(const ModelOptions& options = {.threads = 1}) {
    const std::vector segments = {fb::CreateSegmentDirect(
        builder, nullptr, nullptr, &program, nullptr, &results_, &steps_,
        loop ? fb::Control::Loop : fb::Control::NONE, loop ? loop->Union() : 0)};
    const std::vector blocks = {fb::CreateBlockDirect(builder, &segments),
                                fb::CreateBlock(builder)};
    builder.Finish(fb::CreatePlanDirect(builder, &registers_, &buffers_, &inputs_, &outputs_, 0,
                                        &blocks, nullptr, nullptr, &weights_));
    return Model::FromPlan(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())),
                           weight_section, options);
  }

  flatbuffers::FlatBufferBuilder builder;
  std::span<const std::byte> weight_section;
  std::vector<fb::Instruction> program;
  std::optional<flatbuffers::Offset<fb::Loop>> loop;  // Block 1 is empty.

 private:
  flatbuffers::Offset<flatbuffers::Vector<uint32_t>> Registers(const Sizes& values) {
    std::vector<uint32_t> indices;
    for (const int64_t value : values) indices.push_back(Register(value));
    return builder.CreateVector(indices);
  }

  std::vector<int64_t> registers_ = {0};
  std::vector<fb::Buffer> buffers_;
  std::vector<flatbuffers::Offset<fb::Weight>> weights_;
  std::vector<flatbuffers::Offset<fb::Input>> inputs_;
  std::vector<flatbuffers::Offset<fb::Output>> outputs_;
  std::vector<flatbuffers::Offset<fb::Result>> results_;
  std::vector<flatbuffers::Offset<fb::Step>> steps_;
};

}  // namespace rt2
