#include "runtime_rt2/contracts/contract.h"

#include <array>
#include <cstddef>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/checker.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/format/require.h"

namespace rt2 {

struct Contract::Definition {
  using Check = void (*)(const void* table, const contract::Checker& step);

  std::span<const contract::Port> ports;
  Check check_types = nullptr;
  Check check = nullptr;
};

namespace {

using contract::Checker;
using contract::Port;

struct Definitions {
  std::array<Contract::Definition, static_cast<size_t>(fb::Op::MAX) + 1> general;
  std::array<Contract::Definition, static_cast<size_t>(fb::DenseOp::MAX) + 1> dense;

  template <class Step>
  constexpr void Add() {
    using Table = typename Step::Table;
    Contract::Definition& definition =
        contract::kIsDense<Table> ? dense[static_cast<size_t>(fb::DenseOpTraits<Table>::enum_value)]
                                  : general[static_cast<size_t>(fb::OpTraits<Table>::enum_value)];
    definition.ports = Step::kPorts;
    if constexpr (requires { &Step::CheckTypes; }) {
      definition.check_types = [](const void* table, const Checker& step) {
        Step::CheckTypes(*static_cast<const Table*>(table), step);
      };
    }
    if constexpr (requires { &Step::Check; }) {
      definition.check = [](const void* table, const Checker& step) {
        Step::Check(*static_cast<const Table*>(table), step);
      };
    }
  }
};

template <class... Steps>
constexpr Definitions Define(contract::List<Steps...> /*steps*/) {
  // Both unions have NONE, and Dense only wraps the other.
  static_assert(sizeof...(Steps) ==
                    static_cast<size_t>(fb::Op::MAX) - 1 + static_cast<size_t>(fb::DenseOp::MAX),
                "each step of the format needs a contract");
  Definitions definitions;
  (definitions.Add<Steps>(), ...);
  return definitions;
}

constexpr Definitions kDefinitions = Define(contract::AllSteps());

void CheckCount(std::string_view step, std::span<const Port> ports, Port::Kind kind, size_t given) {
  size_t least = 0;
  bool variadic = false;
  for (const Port& port : ports) {
    if (port.kind != kind) continue;
    least += port.count;
    variadic = port.variadic;
  }
  if (variadic ? given >= least : given == least) return;
  throw Error(Code::kCorruptModel, "{} to have {}{} {}{}, but it has {}", step,
              variadic ? "at least " : "", least, contract::Name(kind), least == 1 ? "" : "s",
              given);
}

}  // namespace

Contract::Contract(fb::Op type, const void* table) : table_(table) {
  if (type == fb::Op::Dense) {
    const auto& dense = *static_cast<const fb::Dense*>(table);
    table_ = dense.op();
    if (dense.op_type() <= fb::DenseOp::MAX) {
      definition_ = &kDefinitions.dense[static_cast<size_t>(dense.op_type())];
    }
    name_ = fb::EnumNameDenseOp(dense.op_type());
  } else if (type <= fb::Op::MAX) {
    definition_ = &kDefinitions.general[static_cast<size_t>(type)];
    name_ = fb::EnumNameOp(type);
  }
  Require(definition_ != nullptr && !definition_->ports.empty() && table_ != nullptr,
          "a known kind of step");
}

std::span<const Port> Contract::ports() const { return definition_->ports; }

void Contract::CheckTypes(const StepShapes& shapes) const {
  CheckCount(name_, ports(), Port::Kind::kInput, shapes.inputs.size());
  CheckCount(name_, ports(), Port::Kind::kOutput, shapes.outputs.size());
  CheckCount(name_, ports(), Port::Kind::kArgument, shapes.arguments.size());
  const Checker step(name_, shapes);
  for (const Port& port : ports()) {
    if (port.kind == Port::Kind::kArgument) continue;
    for (size_t i = 0; i < step.CountOf(port); ++i) {
      const Port one = port.At(i);
      step.Require(one, port.optional || step[one].present(), "to be present");
      if (!port.encodable) step.RequireEncoding(one, Encoding::kPlain);
      step.Require(one, port.roundable || !step[one].rounded, "not to be rounded");
      if (port.dtype != Port::kAnyType) step.RequireType(one, port.dtype);
      if (port.rank != Port::kAnyRank) step.RequireRank(one, port.rank);
    }
  }
  if (definition_->check_types != nullptr) definition_->check_types(table_, step);
}

void Contract::CheckSizes(const StepShapes& shapes) const {
  if (definition_->check != nullptr) definition_->check(table_, Checker(name_, shapes));
}

}  // namespace rt2
