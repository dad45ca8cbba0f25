#include "runtime_rt2/format/weight_table.h"

#include "runtime_rt2/format/vectors.h"

namespace rt2 {

const fb::Weight* WeightOf(const fb::Plan& plan, const fb::View& view) {
  const fb::Buffer& buffer = *plan.buffers()->Get(view.buffer());
  return buffer.kind() == fb::BufferKind::Weights ? plan.weights()->Get(buffer.index()) : nullptr;
}

int64_t WeightBytes(const fb::Weight& weight) {
  const auto& dims = OrEmpty(weight.dims());
  return EncodedBytes(EncodingOf(weight), static_cast<DataType>(weight.dtype()),
                      {dims.data(), dims.size()});
}

}  // namespace rt2
