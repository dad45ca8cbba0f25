// What the lowerings of convolution and pooling share. The terms are those of format/dense.fbs.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/lowering/emit/op_lowering.h"
#include "compiler/ops/core/window.h"

namespace ge {

// The node's window, with axes of size 1 in front.
class Sliding {
 public:
  explicit Sliding(const Node& node);

  flatbuffers::Offset<flatbuffers::Vector<const fb::WindowAxis*>> Write(
      flatbuffers::FlatBufferBuilder& tables) const;

  Dims Each(Expr WindowAxis::* field) const {
    return {axes_[0].*field, axes_[1].*field, axes_[2].*field};
  }

 private:
  std::vector<WindowAxis> axes_;
};

// Absent for an absent view.
View AsImage(View view);
bool IsImage(const View& view);
bool IsImageRows(const View& view);

View ImageInput(OpLowering& op, size_t port, const ViewTest& also);
View ImageOutput(OpLowering& op);

}  // namespace ge
