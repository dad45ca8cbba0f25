#include "compiler/onnx/proto/external_files.h"

#include <filesystem>
#include <set>

#include "compiler/onnx/proto/fields.h"
#include "compiler/onnx/proto/message.h"

namespace ge::onnx {
namespace {

class Locations {
 public:
  const std::set<std::string_view>& found() const { return found_; }

  void Add(const GraphProto& graph) {
    for (const TensorProto& tensor : graph.initializers) Add(tensor);
    for (const NodeProto& node : graph.nodes) Add(node.attributes);
  }

  void Add(const std::vector<AttributeProto>& attributes) {
    for (const AttributeProto& attribute : attributes) {
      if (attribute.tensor) Add(*attribute.tensor);
      if (attribute.graph) Add(*attribute.graph);
    }
  }

 private:
  void Add(const TensorProto& tensor) {
    try {
      if (!tensor.sparse) return AddDense(tensor.message);
      AddDense(FindBytes(tensor.message, field::sparse_tensor::kValues));
      AddDense(FindBytes(tensor.message, field::sparse_tensor::kIndices));
    } catch (const protozero::exception&) {
      return;  // Whatever needs a damaged tensor reports it.
    }
  }

  void AddDense(std::string_view tensor) {
    for (Message message(tensor); message.Next();) {
      if (message.field() != field::tensor::kExternalData) continue;
      const std::string_view entry = message.Bytes();
      if (FindBytes(entry, field::entry::kKey) == "location")
        found_.insert(FindBytes(entry, field::entry::kValue));
    }
  }

  std::set<std::string_view> found_;
};

}  // namespace

std::vector<std::string> ExternalFiles(const ModelProto& model, const std::string& path) {
  Locations locations;
  locations.Add(model.graph);
  for (const FunctionProto& function : model.functions) {
    locations.Add(function.defaults);
    for (const NodeProto& node : function.nodes) locations.Add(node.attributes);
  }
  std::vector<std::string> files;
  for (const std::string_view location : locations.found())
    files.push_back(std::filesystem::path(path).parent_path() / location);
  return files;
}

}  // namespace ge::onnx
