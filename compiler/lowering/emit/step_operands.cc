#include "compiler/lowering/emit/step_operands.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/limits.h"

namespace ge {
namespace {

using contract::Port;

template <class T>
void Put(std::span<const T> items, size_t index, std::vector<T>& list) {
  list.resize(std::max(list.size(), index + items.size()));
  std::ranges::copy(items, list.begin() + static_cast<ptrdiff_t>(index));
}

}  // namespace

StepOperands::StepOperands(std::initializer_list<Binding> bindings) {
  ports_.reserve(bindings.size());
  for (const Binding& binding : bindings) Add(binding);
}

void StepOperands::Add(const Binding& binding) {
  const Port& port = binding.port;
  ports_.push_back(&port);
  if (port.kind == Port::Kind::kArgument) return Put(binding.integers, port.index, arguments_);
  Put(binding.views, port.index, ListOf(port));
}

std::vector<View>& StepOperands::ListOf(const Port& port) {
  return port.kind == Port::Kind::kInput ? inputs_ : outputs_;
}

void StepOperands::Complete(const rt2::Contract& step, bool sizes_too) {
  for (const Port* given : ports_) {
    const auto is_it = [&](const Port& port) {
      return port.kind == given->kind && port.index == given->index && port.name == given->name;
    };
    if (std::ranges::none_of(step.ports(), is_it)) {
      throw rt2::Error(rt2::Code::kCorruptModel, "only ports of {}, but '{}' is none", step.name(),
                       given->name);
    }
  }
  for (const Port& port : step.ports()) {
    if (port.kind != Port::Kind::kArgument) Put<View>({}, port.index + port.count, ListOf(port));
  }
  Check(step, sizes_too);
}

void StepOperands::Check(const rt2::Contract& step, bool sizes_too) const {
  size_t count = arguments_.size();
  for (const auto* views : {&inputs_, &outputs_}) {
    for (const View& view : *views) count += view.dims.size() + view.strides.size();
  }
  std::vector<int64_t> values;
  values.reserve(count);
  const auto evaluate = [&](const Dims& exprs) {
    for (const Expr expr : exprs) {
      sizes_too = sizes_too && expr.is_constant();
      values.push_back(expr.constant().value_or(-1));
    }
    return std::span<const int64_t>(values).last(exprs.size());
  };
  std::vector<rt2::Operand> operands;
  operands.reserve(inputs_.size() + outputs_.size());
  for (const auto* views : {&inputs_, &outputs_}) {
    for (const View& view : *views) {
      operands.push_back(
          {view.dtype, evaluate(view.dims), evaluate(view.strides), view.encoding, view.roundable});
      sizes_too = sizes_too && view.rank() <= rt2::kMaxRank;
    }
  }
  const std::span<const rt2::Operand> all(operands);
  const rt2::StepShapes shapes = {all.first(inputs_.size()), all.last(outputs_.size()),
                                  evaluate(arguments_)};
  step.CheckTypes(shapes);
  if (!sizes_too) return;
  try {
    for (const rt2::Operand& operand : operands) rt2::CheckedElementCount(operand.dims);
    step.CheckSizes(shapes);
  } catch (const rt2::Error& error) {
    // Other errors are the model's, and are due only if a run comes to this step.
    if (error.code() == rt2::Code::kCorruptModel) throw;
  }
}

}  // namespace ge
