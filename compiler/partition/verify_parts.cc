#include "compiler/partition/verify_parts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "compiler/lowering/evaluate.h"
#include "compiler/lowering/om_writer.h"
#include "compiler/partition/device_runs.h"
#include "compiler/report/explanation.h"
#include "compiler/verify/perturbation.h"
#include "compiler/verify/sample_inputs.h"
#include "compiler/verify/trials.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;
using PlacedPart = GearPartition::PlacedPart;
using Tensors = std::vector<Tensor>;

// By how much an error may exceed those that the few runs with other rounding happened to show.
constexpr double kRoundingMargin = 3;
// What the nodes on the CPU may add under each Precision.
constexpr double kModeErrors[] = {0, 1e-2, 1e-1};

// Narrow integers are quantised numbers. Wide ones are indices, of which none is near another.
bool HoldsAmounts(DataType dtype) {
  return IsFloat(dtype) || (dtype != DataType::kBool && SizeOf(dtype) <= 2);
}

// The greatest change as a share of the largest value, or else the share of elements that differ.
double ErrorOf(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return HUGE_VAL;
  if (!HoldsAmounts(expected.dtype())) {
    const Ints wanted = expected.ToInts();
    const Ints got = actual.ToInts();
    double differing = 0;
    for (size_t i = 0; i < got.size(); ++i) differing += wanted[i] != got[i] ? 1 : 0;
    return differing > 0 ? differing / static_cast<double>(got.size()) : 0;
  }
  // A mask's fill does its job as any number that large, and must not excuse the other elements.
  constexpr double kFill = -1e30;
  constexpr double kFillIn16Bits = -6e4;
  const std::vector<double> wanted = expected.ToFloats();
  const std::vector<double> got = actual.ToFloats();
  double largest = 0;
  double change = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (wanted[i] <= kFill && got[i] <= kFillIn16Bits) continue;
    if (std::isfinite(wanted[i])) largest = std::max(largest, std::abs(wanted[i]));
    if (wanted[i] == got[i] || (std::isnan(wanted[i]) && std::isnan(got[i]))) continue;
    const double difference = std::abs(wanted[i] - got[i]);
    change = std::isnan(difference) ? HUGE_VAL : std::max(change, difference);
  }
  return largest > 0 ? change / largest : change;
}

// The error of a quantised tensor whose numbers are one step off. It is 0 for any other.
double ErrorOfAStep(const Node& producer, const Tensor& expected) {
  const auto largest = [](const Tensor& tensor) {
    double most = 0;
    for (const double value : tensor.ToFloats()) most = std::max(most, std::abs(value));
    return most;
  };
  const Tensor* scale = producer.Is("DequantizeLinear") ? producer.input(1)->constant() : nullptr;
  if (scale == nullptr && !producer.Is("QuantizeLinear")) return 0;
  const double step = scale != nullptr ? largest(*scale) : 1;
  return largest(expected) > 0 ? step / largest(expected) : step;
}

std::string ErrorText(double error) {
  return std::isinf(error) ? "has NaN or infinity in other places"
                           : Text("has an error of {:.2g}", error);
}

// One gear on the CPU, with the tensors at its parts' edges as further outputs.
class Reference {
 public:
  Reference(const GearPartition& gear, const Tensors& inputs) : inputs_(inputs) {
    std::vector<Value*> outputs;
    const auto show = [&](std::span<Value* const> values) {
      for (const Value* value : values) {
        if (places_.emplace(value, outputs.size()).second)
          outputs.push_back(graph_->Find(value->producer().id())->output(value->port()));
      }
    };
    graph_ = gear.graph().Clone();
    show(gear.graph().outputs());
    for (const PlacedPart& placed : gear.parts()) {
      show(placed.outline.inputs);
      show(placed.part.outputs);
    }
    graph_->SetOutputs(std::move(outputs));
    values_ = Run(*graph_);
  }

  const Tensor& Of(const Value* value) const { return values_[places_.at(value)]; }

  // The error that the model's own rounding makes, as it does where it quantises.
  double RoundingError(const Value* value) {
    for (size_t variant = noise_.empty() ? 0 : kPerturbations; variant < kPerturbations;
         ++variant) {
      noise_.resize(values_.size());
      try {
        const Tensors values = Run(*WithPerturbedRounding(*graph_, variant));
        for (size_t i = 0; i < values.size(); ++i) {
          const double error = ErrorOf(values_[i], values[i]);
          if (std::isfinite(error)) noise_[i] = std::max(noise_[i], error);
        }
      } catch (const Error& error) {
        if (!RefusesInputs(error)) throw;  // A size that it computes from floats has changed.
      }
    }
    return std::max(noise_[places_.at(value)], ErrorOfAStep(value->producer(), Of(value)));
  }

 private:
  Tensors Run(const Graph& graph) const {
    return Evaluate(LoadOwnOm(OmBytes(graph), "cpu"), inputs_);
  }

  const Tensors& inputs_;
  std::unique_ptr<Graph> graph_;
  std::map<const Value*, size_t> places_;
  Tensors values_;
  std::vector<double> noise_;
};

class PartVerifier {
 public:
  explicit PartVerifier(const PartsToVerify& job)
      : job_(job),
        target_(job.partition.target()),
        tolerance_(job.tolerance.value_or(target_.tolerance)),
        cpu_(LoadOwnOm(job.cpu_om, "cpu")) {}

  std::string Run(const std::string& hardware) {
    size_t all_parts = 0;
    size_t parts_run = 0;
    for (const GearPartition& gear : job_.partition.gears()) {
      const std::vector<Trial> trials = TrialsOf(gear.graph());
      for (const Trial& trial : trials) Compare(gear, trial);
      all_parts += gear.parts().size();
      parts_run += trials.empty() ? 0 : gear.parts().size();
    }
    std::string text = Text(
        "Verified on the device '{}' ({}): with {}, the outputs differ from the CPU's by at most "
        "{:.2g} of their largest values; the tolerance for a part is {:g}.",
        target_.device, hardware, Counted(parts_run, "part"), largest_error_, tolerance_);
    if (parts_run < all_parts) {
      text += Text(
          "\nWarning: the inputs are of one gear, so {} did not run; --verify with no file "
          "runs them all.",
          Counted(all_parts - parts_run, "other part"));
    }
    for (const std::string& remark : remarks_) text += "\n" + remark;
    return text;
  }

 private:
  std::vector<Trial> TrialsOf(const Graph& graph) const {
    if (job_.input_file.empty()) return SeededTrials(graph, cpu_, std::nullopt);
    Tensors inputs = InInputOrder(ReadInputFile(job_.input_file), graph);
    const auto fits = [](const Tensor& tensor, const Node* input) {
      return ToDims(tensor.shape()) == input->output()->dims();
    };
    if (!std::ranges::equal(inputs, graph.InputNodes(), fits)) return {};
    return {GivenTrial(graph, cpu_, std::move(inputs))};
  }

  void Compare(const GearPartition& gear, const Trial& trial) {
    std::optional<Reference> reference;
    const auto blame_a_part = [&] {
      if (reference) return;
      reference.emplace(gear, trial.inputs);
      for (const PlacedPart& placed : gear.parts()) ComparePart(placed, *reference);
    };
    Tensors results;
    try {
      results = RunOnDevice(target_, "the model", job_.om, trial.inputs);
    } catch (const Error& error) {
      if (RefusesInputs(error) || error.code() == Code::kPluginFailed) blame_a_part();
      throw;
    }
    // The errors of several parts are independent.
    const double allowed = job_.tolerance.value_or(
        (tolerance_ * std::sqrt(std::max<double>(static_cast<double>(gear.parts().size()), 1))) +
        kModeErrors[static_cast<size_t>(job_.precision)]);
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name = gear.graph().output_names()[i];
      const double error = ErrorOf(trial.outputs[i], results[i]);
      const bool continuous =
          HoldsAmounts(results[i].dtype()) && results[i].shape() == trial.outputs[i].shape();
      if (continuous) largest_error_ = std::max(largest_error_, error);
      if (error <= (continuous ? allowed : 0)) continue;
      blame_a_part();
      if (!continuous) {
        remarks_.insert(
            Text("Warning: no part is off, but their rounding changes the shape or the integers of "
                 "'{}'.",
                 name));
      } else if (IsOwnRounding(error, gear.graph().outputs()[i], *reference)) {
        remarks_.insert(Text(
            "Note: the model's own rounding moves '{}' about as far, so a fault of that size would "
            "not show. --verify_tolerance sets a hard limit.",
            name));
      } else {
        throw Error(Code::kPluginFailed,
                    "no part is off by itself, but the model magnifies their rounding: output '{}' "
                    "{}, and the tolerance is {:.2g}. Keep the sensitive nodes on the CPU with "
                    "--keep_dtype, or set --verify_tolerance",
                    name, ErrorText(error), allowed);
      }
    }
  }

  bool IsOwnRounding(double error, const Value* value, Reference& reference) const {
    return !job_.tolerance && error <= kRoundingMargin * reference.RoundingError(value);
  }

  // On the inputs that it would get if all before it were right.
  void ComparePart(const PlacedPart& placed, Reference& reference) const {
    Graph alone;
    std::vector<Value*> stand_ins;
    Tensors inputs;
    for (const Value* input : placed.outline.inputs) {
      stand_ins.push_back(alone.AddInput(Text("x{}", inputs.size()), input->type()));
      inputs.push_back(reference.Of(input));
    }
    const Part& part = placed.part;
    alone.SetOutputs(AddPartNode(alone, placed.code, stand_ins, part.outputs).outputs());
    const Tensors results = RunOnDevice(target_, placed.Label(), OmBytes(alone), inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const double error = ErrorOf(reference.Of(part.outputs[i]), results[i]);
      if (error <= tolerance_ || IsOwnRounding(error, part.outputs[i], reference)) continue;
      throw Error(Code::kPluginFailed,
                  "{} is the first that is off on the device '{}': the result of {} "
                  "{}, and the tolerance is {:g}. Keep nodes on the CPU with --keep_dtype or "
                  "--target_option=cpu_ops=OP to find the one at fault, or set --verify_tolerance",
                  placed.Label(), target_.device, part.outputs[i]->producer().Label(),
                  ErrorText(error), tolerance_);
    }
  }

  const PartsToVerify& job_;
  const TargetDescription& target_;
  double tolerance_;
  rt2::Model cpu_;
  double largest_error_ = 0;
  std::set<std::string> remarks_;
};

}  // namespace

std::string VerifyParts(const PartsToVerify& job) {
  try {
    std::string hardware;
    try {
      hardware = HardwareOf(job.partition.target());
    } catch (const Error& error) {
      if (error.code() == Code::kPluginFailed) throw;
      return Text("Warning: the parts were not run, so only the model on the CPU is verified: {}.",
                  error.what());
    }
    return PartVerifier(job).Run(hardware);
  } catch (const Error& error) {
    throw Error(error.code(), "--verify: {}", error.what());
  }
}

}  // namespace ge
