#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "compiler/ir/tensor.h"
#include "compiler/onnx/proto/model.h"
#include "runtime_rt2/base/file.h"

namespace ge::onnx {

// Turns a model's tensors into constants. Those stored as raw bytes, in the model or in a file
// beside it, become views.
class TensorLoader {
 public:
  // `owner` keeps the model's bytes alive. `model_path` is empty for a model that is not a file.
  TensorLoader(std::shared_ptr<const void> owner, std::string model_path);

  Tensor Load(const TensorProto& proto);
  // ONNX's number for the type that `tensor` was stored in, if Load has widened it to bytes.
  std::optional<int64_t> NarrowTypeOf(const Tensor& tensor) const;

 private:
  struct Fields;

  Tensor LoadDense(std::string_view message);
  Tensor LoadSparse(std::string_view message);
  Tensor LoadStored(const Fields& fields, DataType dtype, const Ints& shape);
  Tensor LoadExternal(const Fields& fields, DataType dtype, const Ints& shape);
  std::shared_ptr<const rt2::MappedFile> Open(const std::string& location);

  std::shared_ptr<const void> owner_;
  std::string model_path_;
  std::map<std::string, std::shared_ptr<const rt2::MappedFile>> files_;
  std::map<const void*, std::pair<Tensor, int64_t>> widened_;  // Kept, so that no identity recurs.
};

}  // namespace ge::onnx
