#include <algorithm>
#include <cstdint>

#include "compiler/lowering/emit/elementwise.h"
#include "compiler/lowering/emit/op_lowering.h"

namespace ge {
namespace {

// The order of the result's axes, given that of x.
AxisOrder OrderWithout(const AxisOrder& order, const AxisOrder& dropped) {
  AxisOrder rest;
  for (const size_t axis : order) {
    if (std::ranges::count(dropped, axis) > 0) continue;
    rest.push_back(axis -
                   std::ranges::count_if(dropped, [&](size_t other) { return other < axis; }));
  }
  return rest;
}

template <fb::ReduceOp kOp>
void LowerReduce(OpLowering& op) {
  const Node& node = op.node();
  const View x = op.Input(0);
  AxisOrder axes = AxesIn(*node.input(1), x.rank());
  std::ranges::sort(axes);
  const AxisOrder dropped = node.output()->rank() == x.rank() ? AxisOrder() : axes;
  View y = op.Output(0, OrderWithout(x.Order(), dropped), AnyView);
  for (const size_t axis : dropped) y = y.WithAxis(axis, 1);
  uint32_t mask = 0;
  for (const size_t axis : axes) mask |= 1U << axis;
  const bool gives_index = kOp == fb::ReduceOp::ArgMax || kOp == fb::ReduceOp::ArgMin;
  const bool last_index = gives_index && node.attr<bool>("select_last_index");
  op.AddStep(fb::CreateReduce(op.tables(), kOp, mask, last_index),
             {{contract::Reduce::kX, x}, {contract::Reduce::kY, y}});
}

template <fb::ReduceOp kOp>
void LowerCumulate(OpLowering& op) {
  const Node& node = op.node();
  View x = op.Input(0);
  View y = op.Output(0, x.Order());
  const size_t axis = AxesIn(*node.input(1), x.rank())[0];
  const Expr size = x.dims[axis];
  if (node.attr<int64_t>("reverse") != 0) {
    x = x.Sliced(axis, size - 1, size, -1);
    y = y.Sliced(axis, size - 1, size, -1);
  }
  if (node.attr<int64_t>("exclusive") != 0) {
    FillWithZeros(op, y.Sliced(axis, 0, Min(size, 1)));
    x = x.Sliced(axis, 0, Max(size - 1, 0));
    y = y.Sliced(axis, 1, Max(size - 1, 0));
  }
  op.AddStep(fb::CreateCumulate(op.tables(), kOp, axis),
             {{contract::Cumulate::kX, x}, {contract::Cumulate::kY, y}});
}

const OpLowerings kLowerings({
    {"ReduceSum", LowerReduce<fb::ReduceOp::Sum>},
    {"ReduceMean", LowerReduce<fb::ReduceOp::Mean>},
    {"ReduceProd", LowerReduce<fb::ReduceOp::Prod>},
    {"ReduceMax", LowerReduce<fb::ReduceOp::Max>},
    {"ReduceMin", LowerReduce<fb::ReduceOp::Min>},
    {"ArgMaxV2", LowerReduce<fb::ReduceOp::ArgMax>},
    {"ArgMinV2", LowerReduce<fb::ReduceOp::ArgMin>},
    {"CumSum", LowerCumulate<fb::ReduceOp::Sum>},
    {"CumProd", LowerCumulate<fb::ReduceOp::Prod>},
});

}  // namespace
}  // namespace ge
