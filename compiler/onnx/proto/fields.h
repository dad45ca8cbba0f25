// The field numbers of ONNX's protobuf messages, for the reader and the writer.
#pragma once

#include <cstdint>

namespace ge::onnx::field {

namespace model {
enum : uint32_t {
  kIrVersion = 1,
  kProducerName = 2,
  kProducerVersion = 3,
  kDomain = 4,
  kVersion = 5,
  kDocString = 6,
  kGraph = 7,
  kOpset = 8,
  kMetadata = 14,
  kFunction = 25,
};
}
namespace opset {
enum : uint32_t { kDomain = 1, kVersion = 2 };
}
namespace graph {
enum : uint32_t {
  kNode = 1,
  kName = 2,
  kInitializer = 5,
  kDocString = 10,
  kInput = 11,
  kOutput = 12,
  kValueInfo = 13,
  kSparseInitializer = 15,
};
}
namespace function {
enum : uint32_t {
  kName = 1,
  kInput = 4,
  kOutput = 5,
  kNode = 7,
  kOpset = 9,
  kDomain = 10,
  kDefault = 11,
  kOverload = 13,
};
}
namespace node {
enum : uint32_t {
  kInput = 1,
  kOutput = 2,
  kName = 3,
  kType = 4,
  kAttribute = 5,
  kDomain = 7,
  kOverload = 8,
};
}
namespace attribute {
enum : uint32_t {
  kName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kGraph = 6,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kTypeProto = 14,
  kType = 20,
  kReference = 21,
  kSparseTensor = 22,
};
// In kType, each of the kinds from kFloat to kStrings has the number before its field's.
constexpr int32_t TypeOf(uint32_t value_field) { return static_cast<int32_t>(value_field) - 1; }
}  // namespace attribute
namespace tensor {
enum : uint32_t {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};
}
namespace sparse_tensor {
enum : uint32_t { kValues = 1, kIndices = 2, kDims = 3 };
}
namespace entry {
enum : uint32_t { kKey = 1, kValue = 2 };
}
namespace value_info {
enum : uint32_t { kName = 1, kType = 2 };
}
namespace type {
enum : uint32_t { kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9 };
}
namespace container_type {  // A sequence or an optional.
enum : uint32_t { kElement = 1 };
}
namespace tensor_type {
enum : uint32_t { kElementType = 1, kShape = 2 };
}
namespace shape {
enum : uint32_t { kDimension = 1 };
}
namespace dimension {
enum : uint32_t { kSize = 1, kName = 2 };
}

}  // namespace ge::onnx::field
