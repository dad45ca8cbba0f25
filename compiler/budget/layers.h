// What a format is chosen for. Products that run as one step, or that read the same rows, are one
// layer: a format apiece would pull that step apart, or round those rows twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/budget/product.h"
#include "compiler/lowering/core/options.h"
#include "runtime_rt2/api/step_record.h"

namespace ge {

// In the order of their errors. kWeights8 and kWeights4 are those of block_weights.h.
enum class LayerFormat : uint8_t { kFloat32, kInt16, kWeights8, kInt8, kWeights4 };
inline constexpr size_t kLayerFormats = 5;

struct ProductStep {
  std::vector<std::string> nodes;  // By their names in the model.
  double flops = 0;
};

// Finds the steps that multiply floats, and adds up their work. Those that share a node become one.
class StepCounter {
 public:
  void Add(std::span<const rt2::StepRecord> profile, double weight);
  const std::vector<ProductStep>& steps() const { return steps_; }

 private:
  std::vector<ProductStep> steps_;
  std::map<std::string, size_t, std::less<>> places_;
};

struct Layer {
  struct Member {
    std::string name;
    std::string op;
    bool takes_int16 = false;
  };

  std::vector<Member> members;
  // The members, if each lies in the main graph and could be given 8-bit weights. Else it is empty.
  std::vector<ConstantProduct> products;
  double flops = 0;
  double input_elements = 0;  // Known once it is calibrated.
  bool takes_int8 = false;
  bool takes_blocks = false;
  std::string note;

  bool Takes(LayerFormat format) const;
};

// In running order. They point into `graph`, which is not changed.
std::vector<Layer> FindLayers(Graph& graph, std::span<const ProductStep> steps,
                              const LoweringOptions& lowering);

}  // namespace ge
