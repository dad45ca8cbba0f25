// Blocks have neither parameters nor results. A subgraph reads its inputs where they lie, leaves
// its outputs in variable buffers, and moves their sizes to registers.
#include "compiler/ops/core/control_flow.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/lowering/emit/graph_emitter.h"
#include "compiler/lowering/emit/op_lowering.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

OutputSink SinkInto(PlanBuilder& plan, BufferId variable) {
  const auto reserve = [&plan, variable](DataType dtype, const Dims& dims) {
    View view = View::Dense(variable, dtype, dims);
    plan.Reserve(variable, view.ByteCount());
    return view;
  };
  return {reserve, variable};
}

void SetVariableOutput(OpLowering& op, const Value& output, BufferId variable) {
  const View view = View::Dense(variable, output.dtype(), output.dims());
  op.emitter().owned().AddVariable(view);
  op.SetOutput(output.port(), view);
}

bool TakeVariable(OpLowering& op, size_t port) {
  return op.emitter().owned().StartsVariable(op.Input(port)) &&
         op.emitter().TakeOver(op.node(), port);
}

// Those of an If's variables that its branches may overwrite, as numbers of their inputs.
std::vector<size_t> TakeVariables(OpLowering& op, const std::vector<View>& inputs) {
  std::vector<size_t> taken;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].present() && TakeVariable(op, i + 1)) taken.push_back(i);
  }
  return taken;
}

// The views of the node's inputs from `first` on, where one of its subgraphs reads them. `shift` is
// how much lower their numbers are there.
std::vector<View> CapturedViews(OpLowering& op, size_t first, size_t shift) {
  const Node& node = op.node();
  std::vector<View> views(node.subgraph(0).InputNodes().size());
  for (size_t index = 0; index < node.subgraph_count(); ++index) {
    const std::vector<Node*> inputs = node.subgraph(index).InputNodes();
    for (size_t i = first - shift; i < inputs.size(); ++i) {
      if (!inputs[i]->output()->uses().empty()) views[i] = op.Input(i + shift);
    }
  }
  return views;
}

// A size of one of the node's outputs that only running it decides.
struct OpenSize {
  size_t port;
  size_t axis;
  Register value;
};

std::vector<OpenSize> FindOpenSizes(const Node& node, PlanBuilder& plan) {
  std::vector<OpenSize> sizes;
  for (const Value* output : node.outputs()) {
    const Dims dims = output->type().dims.value_or(Dims());
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (std::ranges::count(node.shape_info().result_sizes, dims[axis]) == 0) continue;
      sizes.push_back({output->port(), axis, plan.integers().NewRegister()});
    }
  }
  return sizes;
}

void BindOpenSizes(OpLowering& op, const std::vector<OpenSize>& sizes) {
  Dims symbols;
  std::vector<Register> values;
  for (const OpenSize& size : sizes) {
    symbols.push_back(op.node().output(size.port)->dims()[size.axis]);
    values.push_back(size.value);
  }
  op.emitter().Bind(symbols, values);
}

void LowerIf(OpLowering& op) {
  const Node& node = op.node();
  PlanBuilder& plan = op.emitter().plan();
  const std::vector<OpenSize> sizes = FindOpenSizes(node, plan);
  std::vector<OutputSink> sinks;
  for (const Value* output : node.outputs()) {
    OutputSink& sink = sinks.emplace_back();
    if (output->uses().empty()) continue;
    if (const std::optional<size_t> passed = PassedPort(*output)) {
      View view = op.Input(*passed);
      view.dims = output->dims();
      op.SetOutput(output->port(), view);
      continue;
    }
    sink = op.emitter().placement().TakeSink(*output);
    if (sink.reserve || !output->type().known()) continue;
    sink = SinkInto(plan, plan.memory().Variable());
    SetVariableOutput(op, *output, *sink.variable);
  }
  const std::vector<size_t> owned = TakeVariables(op, CapturedViews(op, 1, 1));
  const std::vector<View> inputs = CapturedViews(op, 1, 1);
  const auto emit = [&](const Graph& branch) {
    plan.StartSegment({}, GraphEmitter(plan, op.options(), branch, sinks, owned).Emit(inputs));
    for (const OpenSize& size : sizes) {
      plan.Move(size.value, plan.Compute(branch.outputs()[size.port]->dims()[size.axis]));
    }
  };
  plan.AddIf(
      plan.Compute(*KnownScalar(node.input(0))), [&] { emit(node.subgraph(0)); },
      [&] { emit(node.subgraph(1)); });
  BindOpenSizes(op, sizes);
}

class LoopLowering {
 public:
  explicit LoopLowering(OpLowering& op)
      : op_(op),
        node_(op.node()),
        plan_(op.emitter().plan()),
        body_(node_.subgraph(0)),
        body_inputs_(body_.InputNodes()),
        carried_(CarriedCount(node_)),
        trip_(*KnownScalar(body_inputs_[0]->output())),
        trip_register_(plan_.integers().NewRegister()),
        running_(plan_.integers().NewRegister()),
        sizes_(FindOpenSizes(node_, plan_)),
        sinks_(body_.outputs().size()) {}

  void Lower() {
    Start();
    plan_.AddLoop(running_, [&] { EmitTrip(); });
    BindOpenSizes(op_, sizes_);
  }

 private:
  const Value& BodyInput(size_t port) const {
    return *body_inputs_[kFirstCarriedInput + port]->output();
  }
  const Value& BodyResult(size_t port) const {
    return *body_.outputs()[kFirstCarriedResult + port];
  }

  Expr HasTripsLeft(Expr made) const {
    const std::optional<Expr> trips = KnownScalar(node_.input(0));
    return trips ? Less(made, *trips) : 1;
  }

  void Start() {
    std::vector<bool> taken(carried_);
    for (size_t port = 0; port < carried_; ++port) {
      taken[port] =
          !PassedPort(*node_.output(port)) && TakeVariable(op_, kFirstCarriedInput + port);
    }
    inputs_ = CapturedViews(op_, kFirstCarriedInput + carried_, 0);
    std::vector<View> initial;
    std::vector<View> current;
    GraphEmitter::Swaps swaps;
    for (const Value* output : node_.outputs()) {
      const size_t port = output->port();
      if (PassedPort(*output)) {
        LeaveInPlace(port);
        continue;
      }
      const BufferId variable = plan_.memory().Variable();
      SetVariableOutput(op_, *output, variable);
      if (port >= carried_) {
        Stack(port, variable);
        continue;
      }
      const View first = op_.Input(kFirstCarriedInput + port);
      if (taken[port]) {
        swaps.emplace_back(first.buffer, variable);
      } else {
        initial.push_back(first);
        current.push_back(SinkInto(plan_, variable).reserve(first.dtype, first.dims));
      }
      Carry(port, variable);
    }
    op_.Copy(initial, current);
    if (!swaps.empty()) plan_.StartSegment({}, swaps);
    for (const OpenSize& size : sizes_) {
      const Value* first = node_.input(kFirstCarriedInput + size.port);
      plan_.Move(size.value, plan_.Compute(size.port < carried_ ? first->dims()[size.axis] : 0));
    }
    plan_.Move(trip_register_, plan_.Compute(0));
    plan_.Move(running_,
               plan_.Compute(And(HasTripsLeft(0), KnownScalar(node_.input(1)).value_or(1))));
  }

  // For a carried value that no trip changes.
  void LeaveInPlace(size_t port) {
    const View dense = op_.DenseInput(kFirstCarriedInput + port);
    const auto with_dims_of = [&](const Value& value) {
      View view = View::Dense(dense.buffer, dense.dtype, value.dims());
      view.offset = dense.offset;
      return view;
    };
    inputs_[kFirstCarriedInput + port] = with_dims_of(BodyInput(port));
    op_.SetOutput(port, with_dims_of(*node_.output(port)));
  }

  // A trip finds the value in one buffer and leaves it in another, and then the two change places.
  void Carry(size_t port, BufferId variable) {
    const BufferId next = plan_.memory().Variable();
    plan_.Reserve(next, 0);
    swaps_.emplace_back(variable, next);
    owned_inputs_.push_back(kFirstCarriedInput + port);
    inputs_[kFirstCarriedInput + port] =
        View::Dense(variable, BodyInput(port).dtype(), BodyInput(port).dims());
    sinks_[kFirstCarriedResult + port] = SinkInto(plan_, next);
  }

  void Stack(size_t port, BufferId variable) {
    plan_.Reserve(variable, 0);
    sinks_[kFirstCarriedResult + port].reserve = [this, variable](DataType dtype,
                                                                  const Dims& dims) {
      View row = View::Dense(variable, dtype, dims);
      row.offset = trip_ * Product(dims);
      plan_.Reserve(variable, (trip_ + 1) * row.ByteCount(), true);
      return row;
    };
  }

  void EmitTrip() {
    plan_.integers().Bind(trip_, trip_register_);
    for (const OpenSize& size : sizes_) {
      if (size.port < carried_)
        plan_.integers().Bind(BodyInput(size.port).dims()[size.axis], size.value);
    }
    GraphEmitter body(plan_, op_.options(), body_, sinks_, owned_inputs_);
    const GraphEmitter::Swaps deliveries = body.Emit(inputs_);
    swaps_.insert(swaps_.begin(), deliveries.begin(), deliveries.end());
    const Register again = StartLastSegment(body);
    std::vector<std::pair<Register, Register>> moves = {
        {running_, plan_.Apply(fb::IntegerOp::Min, again, plan_.Compute(HasTripsLeft(trip_ + 1)))},
        {trip_register_, plan_.Compute(trip_ + 1)}};
    for (const OpenSize& size : sizes_) moves.emplace_back(size.value, NextValue(size));
    // One register's new value may be another's old one.
    for (auto& [target, source] : moves) {
      const Register saved = plan_.integers().NewRegister();
      plan_.Move(saved, std::exchange(source, saved));
    }
    for (const auto& [target, source] : moves) plan_.Move(target, source);
  }

  // It follows the body's steps, which still need the old sizes. Returns the body's condition.
  Register StartLastSegment(GraphEmitter& body) {
    const Value& condition = *body_.outputs()[0];
    const std::optional<Expr> known = node_.input(1) != nullptr ? KnownScalar(&condition) : Expr(1);
    if (known) {
      plan_.StartSegment({}, swaps_);
      return plan_.Compute(*known);
    }
    View element = body.ViewsOf(condition).front();
    while (element.rank() > 0) element = element.At(0, 0);
    return plan_.StartSegment({&element, 1}, swaps_)[0];
  }

  Register NextValue(const OpenSize& size) {
    if (size.port < carried_) return plan_.Compute(BodyResult(size.port).dims()[size.axis]);
    if (size.axis == 0) return plan_.Compute(trip_ + 1);
    const Register now = plan_.Compute(BodyResult(size.port).dims()[size.axis - 1]);
    const Register as_before = plan_.Apply(fb::IntegerOp::Equal, now, size.value);
    plan_.AddCheck(
        plan_.Apply(fb::IntegerOp::Max, as_before, plan_.Compute(Equal(trip_, 0))),
        {rt2::Text("{}: its output {} stacks values that change their shape from trip to "
                   "trip",
                   node_.Label(), size.port)});
    return now;
  }

  OpLowering& op_;
  const Node& node_;
  PlanBuilder& plan_;
  const Graph& body_;
  std::vector<Node*> body_inputs_;
  size_t carried_;
  Expr trip_;
  Register trip_register_;
  Register running_;
  std::vector<OpenSize> sizes_;
  std::vector<View> inputs_;
  std::vector<OutputSink> sinks_;
  std::vector<size_t> owned_inputs_;
  GraphEmitter::Swaps swaps_;
};

void LowerLoop(OpLowering& op) { LoopLowering(op).Lower(); }

const OpLowerings kLowerings({{"If", LowerIf}, {"Loop", LowerLoop}});

}  // namespace
}  // namespace ge
