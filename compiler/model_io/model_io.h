#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/lowering/core/options.h"
#include "compiler/model_io/aipp_config.h"
#include "compiler/model_io/io_options.h"
#include "compiler/onnx/import/import.h"

namespace ge {

// What the flags make of a model's inputs and outputs. The methods are in the order of their use.
class ModelIo {
 public:
  // Refuses a malformed flag, before any slow work begins.
  explicit ModelIo(const IoOptions& options);

  // For the ONNX importer.
  const std::vector<InputShape>& input_shapes() const { return shapes_; }
  const std::vector<std::string>& out_nodes() const { return out_nodes_; }
  // The same two, for a graph that was not imported.
  void Select(Graph& graph) const;

  void ApplyGears(Graph& graph);
  std::vector<StatePair> States(const Graph& graph) const;
  // Casts and image preprocessing. They come after the passes, which so see the model as exported.
  void AddConversions(Graph& graph);
  // What ACL reports of these flags, as properties of the OM file.
  const std::vector<std::pair<std::string, std::string>>& properties() const { return properties_; }
  const std::optional<Gears>& gears() const { return placed_gears_; }

 private:
  struct OutputType {
    std::optional<size_t> output;  // Nothing for all.
    DataType dtype;
  };

  OutputType ParseOutputType(const std::string& item) const;
  void ConvertImageInputs(Graph& graph);

  std::vector<InputShape> shapes_;
  std::optional<Gears> gears_;
  std::optional<Gears> placed_gears_;
  std::vector<std::string> out_nodes_;
  std::vector<OutputType> output_types_;
  std::vector<std::string> fp16_inputs_;
  std::string state_;
  bool channels_last_ = false;
  std::vector<AippConfig> aipp_;
  std::vector<std::pair<std::string, std::string>> properties_;
};

}  // namespace ge
