#include "compiler/ops/settled_sizes.h"

#include "compiler/ir/op_def.h"

namespace ge::composite {

Array WithSize(Array x, int64_t axis, int64_t size, std::string_view name) {
  if (x.dim(axis).is_constant()) return x;
  x.op().Require(Equal(x.dim(axis), size),
                 rt2::Text("its input '{}' must have the length {}, not {{}}", name, size),
                 {x.dim(axis)});
  return x.Slice(axis, 0, size);
}

Dims ReadList(Expansion& op, size_t port, size_t length) {
  const std::string& name = op.node().def().inputs[port].name;
  if (HasOpenLength(op.input(port)))
    return WithSize(Array(op, op.input(port)).Flatten(), 0, static_cast<int64_t>(length), name)
        .ReadInts();
  Dims list = op.ReadInts(port);
  if (list.size() != length) {
    op.Fail(Code::kShapeMismatch, "its input '{}' must hold {} numbers, not {}", name, length,
            list.size());
  }
  return list;
}

bool HasOpenLength(const Value* value) {
  return value != nullptr && value->type().dims && !Product(value->dims()).is_constant();
}

}  // namespace ge::composite
