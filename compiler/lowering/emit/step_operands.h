// The operands of a step, given by the names in its contract (runtime_rt2/contracts/steps.h).
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "compiler/lowering/plan/view.h"
#include "runtime_rt2/contracts/contract.h"
#include "runtime_rt2/contracts/port.h"

namespace ge {

namespace contract = rt2::contract;

class StepOperands {
 public:
  // A port and what goes there. It only borrows that.
  struct Binding {
    template <contract::Port::Kind kKind>
    Binding(const contract::TensorPort<kKind>& to, const View& view) : port(to), views(&view, 1) {}
    template <contract::Port::Kind kKind>
    Binding(const contract::TensorPort<kKind>& to, const std::vector<View>& all)
        : port(to), views(all) {}
    Binding(const contract::Argument& to, const Dims& all) : port(to), integers(all) {}

    const contract::Port& port;
    std::span<const View> views;
    std::span<const Expr> integers;
  };

  // In any order. A port that is left out is absent.
  StepOperands(std::initializer_list<Binding> bindings);
  void Add(const Binding& binding);

  // Throws rt2::Error(kCorruptModel) if the operands break the contract. Sizes are checked only
  // with `sizes_too`, and where all are constant.
  void Complete(const rt2::Contract& step, bool sizes_too);

  const std::vector<View>& inputs() const { return inputs_; }
  const std::vector<View>& outputs() const { return outputs_; }
  const Dims& arguments() const { return arguments_; }

 private:
  std::vector<View>& ListOf(const contract::Port& port);
  void Check(const rt2::Contract& step, bool sizes_too) const;

  std::vector<const contract::Port*> ports_;
  std::vector<View> inputs_;
  std::vector<View> outputs_;
  Dims arguments_;
};

}  // namespace ge
