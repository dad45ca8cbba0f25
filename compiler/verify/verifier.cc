#include "compiler/verify/verifier.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/lowering/om_writer.h"
#include "compiler/report/explanation.h"
#include "compiler/report/journal_player.h"
#include "compiler/verify/baseline.h"
#include "compiler/verify/fallback_bodies.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;

std::string Labels(const Graph& graph, std::span<const NodeId> ids) {
  constexpr size_t kMaxShown = 6;
  if (ids.empty()) return "nothing";
  const std::string shown = rt2::Join(ids.first(std::min(ids.size(), kMaxShown)), ", ",
                                      [&](NodeId id) { return NodeAt(graph, id).Label(); });
  return ids.size() > kMaxShown ? Text("{} and {} more", shown, ids.size() - kMaxShown) : shown;
}

std::string Quoted(const std::set<std::string>& names) {
  return Text("'{}'", rt2::Join(names, "', '"));
}

}  // namespace

// The passes are judged apart from the OM, so that the leeway of a precision mode is not theirs.
class Verifier::Diagnosis {
 public:
  Diagnosis(const Verifier& verifier, const WrittenOm& om)
      : verifier_(verifier), om_(om), history_(*verifier.history_), changes_(history_.changes()) {}

  std::string Run() {
    FindBaseline();
    if (first_ < changes_.size()) {
      const std::string difference = Compare(*verifier_.final_).difference;
      if (!difference.empty()) Fail(BlamePass(difference));
    }
    const Verdict verdict = baseline_->CompareOm(om_.file, om_.lowering.precision);
    if (!verdict.difference.empty()) Fail(BlameBackEnd(verdict.difference));
    return Describe(verdict) + caveats_;
  }

 private:
  [[noreturn]] static void Fail(const std::string& blame) {
    throw Error(Code::kPluginFailed, "--verify: {}", blame);
  }

  // It takes what the OM takes. Its float outputs keep their types, so what --output_type loses
  // counts as an error.
  std::unique_ptr<Graph> Runnable(const Graph& graph) const {
    std::unique_ptr<Graph> copy = bodies_.InlineInto(graph);
    om_.convert(*copy);
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Value& output = *copy->outputs()[i];
      const DataType own = graph.outputs()[i]->dtype();
      if (output.dtype() != own && IsFloat(own) && IsFloat(output.dtype()) &&
          output.producer().Is("Cast")) {
        copy->SetInput(*copy->net_output(), i, output.producer().input(0));
      }
    }
    return copy;
  }

  Verdict Compare(const Graph& graph) { return baseline_->Compare(*Runnable(graph)); }

  // False if the graph cannot be run; `obstacle` then says why, unless it already does.
  bool TryBaseline(const Graph& graph, std::string& obstacle) {
    try {
      std::unique_ptr<Graph> runnable = Runnable(graph);
      BaselineOptions options = {.gears = om_.lowering.gears, .tolerance = verifier_.tolerance_};
      if (verifier_.inputs_) options.inputs = InInputOrder(*verifier_.inputs_, *runnable);
      baseline_.emplace(std::move(runnable), options);
      return true;
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidInput && error.code() != Code::kInvalidArgument) {
        if (obstacle.empty()) obstacle = error.what();
        return false;
      }
      if (verifier_.inputs_)
        throw Error(error.code(), "--verify={}: {}", verifier_.input_file_, error.what());
      throw Error(error.code(), "--verify: {}; give it real ones with --verify=FILE.npz",
                  error.what());
    }
  }

  // The imported graph, if it runs by itself or with fallback bodies, and else the first that does.
  void FindBaseline() {
    std::string obstacle;
    std::unique_ptr<Graph> graph = history_.Version(0);
    if (TryBaseline(*graph, obstacle)) return;
    for (const PassHistory::Change& change : changes_) {
      if (bodies_.Learn(*graph, change.journal, change.fusions)) {
        caveats_ += Text(
            "\nNote: what pass '{}' puts in the place of custom ops is taken as their meaning.",
            change.pass);
      }
      change.ApplyTo(*graph);
    }
    for (graph = history_.Version(0); !TryBaseline(*graph, obstacle); ++first_) {
      if (first_ == changes_.size()) throw Error(Code::kUnsupported, "--verify: {}", obstacle);
      changes_[first_].ApplyTo(*graph);
    }
    if (first_ == 0) return;
    caveats_ += Text(
        "\nWarning: the comparison starts after pass '{}', so it and the passes before it are not "
        "verified. The graph could not be run until then: {}",
        changes_[first_ - 1].pass, obstacle);
  }

  // Moves `version` on to the first that runs, since one may hold an op that a later pass replaces.
  std::string DifferenceFrom(size_t& version) {
    for (const std::unique_ptr<Graph> graph = history_.Version(version);; ++version) {
      try {
        return Compare(*graph).difference;
      } catch (const Error&) {
        if (version == changes_.size()) throw;
      }
      changes_[version].ApplyTo(*graph);
    }
  }

  std::string BlamePass(std::string difference) {
    size_t culprit = changes_.size();
    for (size_t right = first_, wrong = culprit; wrong - right > 1;) {
      const size_t middle = right + ((wrong - right) / 2);
      size_t version = middle;
      if (std::string found = DifferenceFrom(version); found.empty()) {
        right = std::min(version, wrong - 1);
      } else {
        wrong = middle;
        culprit = version;
        difference = std::move(found);
      }
    }
    return Text(
        "pass '{}' changed the answer: {}.{} If it is meant to approximate, set "
        "--verify_tolerance.",
        changes_[culprit - 1].pass, difference, BlameFusion(culprit - 1));
  }

  std::string BlameFusion(size_t version) {
    const std::unique_ptr<Graph> before = history_.Version(version);
    const PassHistory::Change& change = changes_[version];
    const auto is_still_right = [&](const Fusion& fusion) {
      const std::unique_ptr<Graph> graph = before->Clone();
      change.ApplyFirstFusionsTo(*graph, &fusion - change.fusions.data() + 1);
      return Compare(*graph).difference.empty();
    };
    try {
      const auto culprit = std::ranges::partition_point(change.fusions, is_still_right);
      if (culprit == change.fusions.end())
        return " The cause is an edit that it did not report as a fusion.";
      JournalPlayer player(*before, change.journal);
      player.PlayUntil(culprit->journal_size);
      const Graph& part = GraphAt(player.graph(), culprit->graph);
      return Text(" The first wrong fusion is number {} of {}, which replaced {} with {}.",
                  culprit - change.fusions.begin() + 1, change.fusions.size(),
                  Labels(part, culprit->before), Labels(part, culprit->after));
    } catch (const Error& error) {
      return Text(
          " Its fusions cannot be tried one by one, as the graph does not run between them: {}",
          error.what());
    }
  }

  // Adds what follows the passes, one thing at a time.
  std::string BlameBackEnd(const std::string& in_om) {
    const std::unique_ptr<Graph> graph = Runnable(*verifier_.final_);
    const auto difference_in = [&](Precision precision) {
      LoweringOptions options = om_.lowering;
      options.precision = precision;
      return baseline_->CompareOm(OmBytes(*graph, options), precision).difference;
    };
    if (const std::string found = difference_in(Precision::kOrigin); !found.empty()) {
      return Text(
          "the passes keep the answer, but omkit's own fusions in lowering change it: {}. Unless "
          "the tolerance is too tight for rounding, that is a fault of omkit's; please report it. "
          "--report lists lowering's rewrites, and --optimization_switch switches one off.",
          found);
    }
    if (om_.lowering.precision != Precision::kOrigin &&
        !difference_in(om_.lowering.precision).empty()) {
      return Text(
          "precision mode {} changed the answer: {}. Name the sensitive nodes in --keep_dtype, use "
          "the mode origin, or set --verify_tolerance.",
          om_.precision_mode, in_om);
    }
    return Text(
        "--output_type changed the answer: {}. Choose a wider type, or set --verify_tolerance.",
        in_om);
  }

  std::string Describe(const Verdict& verdict) const {
    const bool unchanged = verdict.error <= Tolerance().error && verdict.uncompared.empty() &&
                           verdict.sensitive.empty();
    std::string text =
        Text("Verified: the outputs are {} on {}.", unchanged ? "unchanged" : "close",
             verifier_.inputs_ ? "the inputs in " + verifier_.input_file_
                               : Counted(baseline_->trial_count(), "seeded input set"));
    if (!verdict.output.empty()) {
      text += Text(" The OM's largest error is {:.2g}, in '{}'; the tolerance is {:g}.",
                   verdict.error, verdict.output, verdict.tolerance.error);
    }
    if (!verdict.sensitive.empty()) {
      const auto& [name, error] = *std::ranges::max_element(
          verdict.sensitive, {}, [](const auto& entry) { return entry.second; });
      text += Text(
          "\nNote: the model's own rounding moves '{}' by up to {:.2g}, so a fault of that size "
          "would not show. --verify_tolerance sets a hard limit.",
          name, error);
    }
    if (!verdict.uncompared.empty()) {
      text += Text(
          "\nWarning: the shape of {} changed, as it does with any other rounding, so its values "
          "were not compared there; try --verify=FILE.npz with real inputs.",
          Quoted(verdict.uncompared));
    }
    if (baseline_->inconclusive()) {
      text +=
          "\nWarning: every output was NaN or empty, so this proves little; try "
          "--verify=FILE.npz with real inputs.";
    }
    if (om_.lowering.precision == Precision::kFloat16) {
      text += Text(
          "\nNote: the OM ran on the CPU, in float32. What mode {} loses on the CUDA "
          "device was not measured.",
          om_.precision_mode);
    }
    return text;
  }

  const Verifier& verifier_;
  const WrittenOm& om_;
  const PassHistory& history_;
  const std::vector<PassHistory::Change>& changes_;
  FallbackBodies bodies_;
  std::optional<Baseline> baseline_;
  size_t first_ = 0;  // The baseline's version.
  std::string caveats_;
};

Verifier::Verifier(std::string input_file, std::optional<double> tolerance)
    : input_file_(std::move(input_file)), tolerance_(tolerance) {
  if (!input_file_.empty()) inputs_ = ReadInputFile(input_file_);
}

std::string Verifier::Check(const WrittenOm& om) const { return Diagnosis(*this, om).Run(); }

}  // namespace ge
