#pragma once

#include <optional>

#include "compiler/ir/graph.h"
#include "compiler/model_io/aipp_config.h"

namespace ge {

class Builder;

// Static image preprocessing, as ordinary ops ahead of one of a model's inputs.
class Aipp {
 public:
  // Throws unless the configuration yields what `input` takes now.
  Aipp(const AippConfig& config, Node& input, bool channels_last);

  // uint8 [N, H, W, C]; for YUV420SP, [N, H * 3 / 2, W, 1].
  TensorType image_type() const;
  // Once the input has that type, adds the nodes and returns what the model is to read. For
  // YUV420SP with an open height, that has a new size, and the graph must be inferred again.
  Value* Build() const;

 private:
  // The rows or the columns of the image.
  struct Extent {
    Expr source;
    int64_t start;
    Expr kept;
    int64_t before;
    int64_t after;
  };

  Extent Fit(const char* side, Expr wanted, int64_t source, int64_t start, int64_t kept,
             int64_t before, int64_t after) const;
  void FitPlanes();
  void RestateChecks() const;
  Value* Decode(Builder& b) const;
  Value* ConvertColors(Builder& b, Value* x) const;
  Value* Pad(Builder& b, Value* x) const;

  const AippConfig& config_;
  Node& input_;
  bool channels_last_;
  DataType dtype_;
  Expr batch_;
  int64_t channels_ = 0;
  Extent rows_;
  Extent columns_;
  Expr stored_rows_;
  std::optional<Expr> replaced_height_;
};

}  // namespace ge
