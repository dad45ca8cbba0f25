#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/ops/op_call.h"

namespace ge {

// What a shape rule reads and writes. Its results reach the node only if it returns.
class Inference final : public OpCall {
 public:
  explicit Inference(Node& node);

  // `elements` are the contents, where the rule can track them (see Value::elements).
  void SetOutput(size_t port, DataType dtype, std::optional<Dims> dims,
                 std::optional<Dims> elements = std::nullopt);
  // A size that depends on data; the node's step binds it.
  Expr NewSize(Bounds bounds = kSizeBounds);

  Dims ReadInts(size_t port) override;
  void AddCheck(Check check) override { shape_info_.checks.push_back(std::move(check)); }

 private:
  friend void InferNode(Node& node);
  void InferByExpanding();
  void NameInnerSizes();
  void Commit();

  std::vector<TensorType> types_;
  std::vector<std::optional<Dims>> elements_;
  ShapeInfo shape_info_;
};

// Sets the node's output types and shape info from its inputs, or throws and changes nothing. Data
// nodes keep their types, and so do nodes with a true attribute kShapeLocked.
void InferNode(Node& node);
inline constexpr std::string_view kShapeLocked = "_out_shape_locked";

// An attribute by which a node says that its subgraphs are typed, and must not be inferred again.
inline constexpr std::string_view kSubgraphsTyped = "_subgraphs_typed";

enum class OnError : uint8_t {
  kThrow,  // NotYetKnown is skipped even so.
  kSkip,
};

// InferNode; a node whose error is passed over is left with outputs of unknown type. False if so.
bool TryInferNode(Node& node, OnError on_error);

// Infers in topological order, and only where something has changed. The rules of If and Loop infer
// their subgraphs.
void InferGraph(Graph& graph, OnError on_error = OnError::kThrow);

}  // namespace ge
