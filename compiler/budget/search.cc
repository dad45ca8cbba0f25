#include "compiler/budget/search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "compiler/budget/block_weights.h"
#include "compiler/budget/costs.h"
#include "compiler/budget/judge.h"
#include "compiler/budget/ladder.h"
#include "compiler/budget/narrowing.h"
#include "compiler/budget/sensitivity.h"
#include "compiler/budget/tail.h"
#include "compiler/report/explanation.h"

namespace ge {
namespace {

using rt2::Text;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The share of the budget that the choosing samples may use, by format. Others do
// worse in 8 bits, since the ranges were not made for them, and the error has a long tail.
constexpr std::array<double, kLayerFormats> kAims = {1, 0.9, 0.8, 0.8, 0.8};
// Ranges from fewer choosing samples than this flatter them more, so 8 bits get a smaller share.
constexpr double kEnoughForRanges = 8;
// Half a step of 8 bits. Within less, so few layers could have them that calibrating is not worth
// it.
constexpr double kLeastBudgetFor8Bits = 0.5 / 255;
constexpr size_t kMostTrials = 7;
// No trial is made for less than this share of the cost.
constexpr double kLeastGain = 0.015;
// Eight bits err a hundred times as much as 16, so they must save this share of the cost.
constexpr double kLeastGainOfBytes = 0.06;
// How far over the budget the worst of many inputs may be expected, by the narrowest format.
constexpr std::array<double, kLayerFormats> kTailAims = {2, 1.75, 1.5, 1.5, 1.5};
// Beyond 16 bits lies half the speed, so headroom is bought there only from a few noisy layers, for
// this share of the cost.
constexpr double kDearestHeadroom = 0.06;
// What each rejection leaves of the noise. One more gives up the narrowest format.
constexpr auto kRetreats = std::to_array({0.6, 0.4, 0.25});

constexpr std::array<const char*, kLayerFormats> kFormatNames = {
    "float32", "int16", "8-bit weights", "int8", "4-bit weights"};
constexpr std::array<const char*, kLayerFormats> kManners = {
    "in float32", "in 16 bits", "with 8-bit weights", "in 8 bits", "with 4-bit weights"};

class Searcher {
 public:
  Searcher(const SearchRequest& request, WeightRounder& rounder)
      : request_(request),
        samples_(request.samples),
        calibrating_(samples_.choosing.size()),
        rounder_(rounder),
        judge_(request.graph, request.lowering, samples_, request.measure, request.host),
        layers_(FindLayers(request.graph, judge_.steps(), request.lowering)) {}

  Choice Run() {
    if (request_.measure != nullptr) JudgeOwn(samples_.choosing);
    noise_.fill(std::vector<double>(layers_.size()));
    PutTouchiestSamplesFirst();
    size_t rung = Choose();
    if (const Sample* objector = ObjectorTo(rung)) {
      UseSpares(objector->digest());
      rung = Choose();
    }
    const double error = HeldOutError(rung);
    return error <= request_.max_error ? Finish(rung, error) : Retreat(rung);
  }

 private:
  size_t Choose() {
    Calibrate();
    return WithoutIdleBytes(WithHeadroom(Climb()));
  }

  // The worst of the spare samples, if this rung would not have been chosen with them.
  const Sample* ObjectorTo(size_t rung) {
    if (rung == 0 || Averages()) return nullptr;
    const std::span<const Sample> spares = samples_.spares();
    request_.show_progress("checking on " + Counted(spares.size(), "more sample"));
    auto [error, worst, errors] = judge_.Measure(ModelAt(rung), spares, kInfinity);
    const std::vector<double>& others = OnChoosing(rung).errors;
    errors.insert(errors.end(), others.begin(), others.end());
    const bool lacks_headroom = Excess(rung, errors) > 1 && error > OnChoosing(rung).error;
    if (error <= AimAt(rung) && !lacks_headroom) return nullptr;
    request_.show_progress(
        Text("{} leaves too little room, at {:.2g}; choosing again", worst->path(), error));
    return worst;
  }

  // The objector has shown what the ranges lack, so it calibrates and is probed. The other spares
  // do not, and so still show how inputs fare that the ranges were not made for.
  void UseSpares(cache::Digest objector) {
    samples_.UseSpares();
    used_spares_ = true;
    ++calibrating_;
    std::ranges::stable_partition(
        samples_.choosing, [&](const Sample& sample) { return sample.digest() == objector; });
  }

  // By what factor the worst of many inputs is expected over its aim. A user's measure may jump, as
  // a count does, so nothing follows from its spread.
  double Excess(size_t rung, const std::vector<double>& errors) const {
    if (rung == 0 || request_.measure != nullptr) return 0;
    const double aim = request_.max_error * kTailAims[static_cast<size_t>(Narrowest(rung))];
    return ExpectedWorst(errors) / aim;
  }

  // Steps down while the tail is too long, to the rung with the shortest.
  size_t WithHeadroom(size_t best) {
    const auto excess_at = [&](size_t rung) { return Excess(rung, OnChoosing(rung).errors); };
    double dearest = kInfinity;
    for (size_t trial = 0, rung = best; trial < kMostTrials && excess_at(best) > 1; ++trial) {
      if (Narrowest(rung) == LayerFormat::kInt16)
        dearest = std::min(dearest, ladder_[rung].cost * (1 + kDearestHeadroom));
      // The worst often falls faster than the root of the noise, so it goes only part of the way.
      rung = std::min(LastWithin(ladder_[rung].noise / excess_at(best)), rung - 1);
      if (ladder_[rung].cost > dearest) break;
      if (OnChoosing(rung).error <= AimAt(rung) && excess_at(rung) < excess_at(best)) best = rung;
    }
    return best;
  }

  bool IsWide() const {
    return request_.measure != nullptr || request_.max_error >= kLeastBudgetFor8Bits;
  }

  bool MayUse8Bits() const {
    return IsWide() && !request_.lowering.rewrites_off.contains("FuseQuantizedProducts") &&
           std::ranges::any_of(layers_, [](const Layer& layer) { return !layer.products.empty(); });
  }

  bool Averages() const { return request_.measure != nullptr && request_.measure->averages(); }

  // Each later call adds one sample, the objector, to what the others have shown.
  void Probe(LayerFormat format) {
    const bool in_bytes = format == LayerFormat::kInt8;
    request_.show_progress(Text("trying each layer {}", kManners[static_cast<size_t>(format)]));
    size_t& probed = probed_[static_cast<size_t>(format)];
    // The others take no scales from the samples, so one sample tells as much as several.
    const size_t count = in_bytes && probed == 0
                             ? std::min(AffordableSamples(layers_), samples_.choosing.size())
                             : 1;
    probed += count;
    const std::vector<double> found = MeasureNoise(request_.graph, request_.lowering, layers_,
                                                   format, in_bytes ? &*quantization_ : nullptr,
                                                   std::span(samples_.choosing).first(count));
    std::vector<double>& noise = noise_[static_cast<size_t>(format)];
    for (size_t i = 0; i < noise.size(); ++i) noise[i] += (found[i] - noise[i]) * count / probed;
  }

  // Some inputs amplify all rounding far more than others, and they decide the error. Sixteen bits
  // show which, so that a model too large to be probed on every sample is probed on these.
  void PutTouchiestSamplesFirst() {
    ladder_ = BuildLadder(layers_, noise_);
    std::map<cache::Digest, double> errors;
    for (const Sample& sample : samples_.choosing) {
      errors[sample.digest()] =
          judge_.Measure(ModelAt(ladder_.size() - 1), {&sample, 1}, request_.max_error).error;
    }
    model_.reset();
    std::ranges::stable_sort(samples_.choosing, std::greater(),
                             [&](const Sample& sample) { return errors.at(sample.digest()); });
  }

  void ProbeBlockWeights() {
    for (Layer& layer : layers_) layer.takes_blocks = SuitsBlockWeights(layer);
    if (std::ranges::none_of(layers_, &Layer::takes_blocks)) return;
    Probe(LayerFormat::kWeights8);
    Probe(LayerFormat::kWeights4);
  }

  // Makes anew all that depends on which samples choose.
  void Calibrate() {
    model_.reset();
    findings_.clear();
    if (!quantization_) Probe(LayerFormat::kInt16);  // Beside 8 bits, its noise hardly counts.
    if (!used_spares_ && IsWide() && !request_.for_npu) ProbeBlockWeights();
    if (MayUse8Bits()) {
      request_.show_progress("calibrating on " + Counted(calibrating_, "sample"));
      quantization_.emplace(request_.graph, request_.lowering, layers_,
                            std::span(samples_.choosing).first(calibrating_), request_.for_npu,
                            rounder_);
      Probe(LayerFormat::kInt8);
    }
    ladder_ = BuildLadder(layers_, noise_);
  }

  // Its order is fixed, so the held-out samples only say yes or no. It ends at float32 at the
  // latest.
  Choice Retreat(size_t rung) {
    for (size_t in_format = 0;;) {
      const LayerFormat narrowest = Narrowest(rung);
      rung = in_format < kRetreats.size() ? LastWithin(ladder_[rung].noise * kRetreats[in_format])
                                          : LastWiderThan(narrowest, rung);
      in_format = Narrowest(rung) == narrowest ? in_format + 1 : 0;
      if (OnChoosing(rung).error > request_.max_error) continue;
      if (const double error = HeldOutError(rung); error <= request_.max_error)
        return Finish(rung, error);
    }
  }

  LayerFormat Narrowest(size_t rung) const { return std::ranges::max(ladder_[rung].formats); }

  double AimAt(size_t rung) const {
    std::array aims = kAims;
    aims[static_cast<size_t>(LayerFormat::kInt8)] *=
        std::sqrt(std::min(samples_.choosing.size() / kEnoughForRanges, 1.0));
    double share = 1;
    for (const LayerFormat format : ladder_[rung].formats)
      share = std::min(share, aims[static_cast<size_t>(format)]);
    return request_.max_error * share;
  }

  size_t LastWithin(double noise) const {
    size_t rung = ladder_.size() - 1;
    while (rung > 0 && !(ladder_[rung].noise <= noise)) --rung;
    return rung;
  }

  size_t LastWiderThan(LayerFormat format, size_t rung) const {
    while (Narrowest(rung) >= format) --rung;
    return rung;
  }

  // The highest rung that the choosing samples allow.
  size_t Climb() {
    double aim = AimAt(ladder_.size() - 1);
    size_t good = 0;
    size_t bad = ladder_.size();
    size_t guess =
        request_.measure != nullptr ? bad - 1 : LastWithin(std::pow(aim / kUsualPeak, 2));
    for (size_t trial = 0; good + 1 < bad; ++trial) {
      const auto gains = [&](size_t rung) {
        return ladder_[rung].cost < (1 - kLeastGain) * ladder_[good].cost;
      };
      size_t rung = std::clamp(guess, good + 1, bad - 1);
      while (rung + 1 < bad && !gains(rung)) ++rung;
      if (good > 0 && (trial >= kMostTrials || !gains(rung))) break;
      const double error = OnChoosing(rung).error;
      aim = AimAt(rung);
      (error <= aim ? good : bad) = rung;
      // The built-in error grows as the root of the noise. Of any other, only the order is known.
      const bool scales =
          request_.measure == nullptr && std::isnormal(error) && trial + 2 < kMostTrials;
      guess = scales ? LastWithin(ladder_[rung].noise * std::pow(0.95 * aim / error, 2))
                     : (good + bad) / 2;
    }
    return good;
  }

  // The costs are a CPU's, and say little of what an NPU gains.
  size_t WithoutIdleBytes(size_t rung) {
    if (rung == 0 || request_.for_npu || Narrowest(rung) < LayerFormat::kWeights8) return rung;
    const size_t wider = LastWiderThan(LayerFormat::kWeights8, rung);
    const bool pays = ladder_[rung].cost < (1 - kLeastGainOfBytes) * ladder_[wider].cost;
    return pays || OnChoosing(wider).error > AimAt(wider) ? rung : wider;
  }

  Choice ChoiceAt(size_t rung) const {
    Choice choice;
    std::vector<const Layer*> in_bytes;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const LayerFormat format = ladder_[rung].formats[i];
      if (format == LayerFormat::kInt8) in_bytes.push_back(&layers_[i]);
      for (const ConstantProduct& product : layers_[i].products) {
        if (const int64_t bits = BlockBits(format); bits > 0)
          choice.block_products.push_back({product.node->id(), static_cast<uint32_t>(bits)});
      }
      for (const Layer::Member& member : layers_[i].members) {
        if (format == LayerFormat::kInt16) choice.int16_nodes.insert(member.name);
      }
    }
    if (!in_bytes.empty()) quantization_->Choose(in_bytes, choice);
    return choice;
  }

  // Only the latest is kept, to spare memory.
  const rt2::Model& ModelAt(size_t rung) {
    if (!model_ || loaded_rung_ != rung) {
      model_.reset();
      const std::unique_ptr<Graph> graph = request_.graph.Clone();
      LoweringOptions lowering = request_.lowering;
      ApplyChoice(ChoiceAt(rung), rounder_, *graph, lowering);
      model_ = LoadOnCpu(*graph, lowering);
      loaded_rung_ = rung;
    }
    return *model_;
  }

  Judge::Finding JudgeOwn(std::span<const Sample> samples) {
    Judge::Finding finding = judge_.MeasureOwn(samples);
    if (finding.error <= request_.max_error) return finding;
    throw rt2::Error(
        rt2::Code::kInvalidArgument,
        "--error_measure: '{}' gives {:g} for the model's own outputs, as on {}, which "
        "is over --max_error; it must return an error, which is 0 for equal outputs",
        request_.measure->function(), finding.error, finding.worst->path());
  }

  const Judge::Finding& OnChoosing(size_t rung) {
    if (const auto known = findings_.find(rung); known != findings_.end()) return known->second;
    if (rung == 0) return findings_[rung] = JudgeOwn(samples_.choosing);
    Judge::Finding finding =
        judge_.Measure(ModelAt(rung), samples_.choosing, 2 * request_.max_error);
    request_.show_progress(
        Text("{} give an error of {:.2g}", FormatCounts(RowsAt(rung)), finding.error));
    return findings_[rung] = std::move(finding);
  }

  double HeldOutError(size_t rung) {
    if (rung == 0) return JudgeOwn(samples_.held_out).error;
    request_.show_progress("judging on " + Counted(samples_.held_out.size(), "held-out sample"));
    const Judge::Finding finding =
        judge_.Measure(ModelAt(rung), samples_.held_out, request_.max_error);
    if (finding.error > request_.max_error) {
      ++rejections_;
      request_.show_progress(Text("{} is over the budget, at {:.2g}; stepping back",
                                  Averages() ? "their mean" : finding.worst->path(),
                                  finding.error));
    }
    return finding.error;
  }

  // The members of a layer divide its shares.
  std::vector<BudgetOutcome::Layer> RowsAt(size_t index) const {
    const Rung& rung = ladder_[index];
    double whole_cost = 0;
    for (size_t i = 0; i < layers_.size(); ++i) whole_cost += CostOf(layers_[i], rung.formats[i]);
    std::vector<BudgetOutcome::Layer> rows;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      const auto is_narrow = [format = rung.formats[i]](const Layer::Member& member) {
        return format > LayerFormat::kInt16 ||
               (format == LayerFormat::kInt16 && member.takes_int16);
      };
      const auto format = static_cast<size_t>(rung.formats[i]);
      for (const Layer::Member& member : layer.members) {
        rows.push_back(
            {.name = member.name,
             .op = member.op,
             .format = kFormatNames[is_narrow(member) ? format : 0],
             .share_of_error = is_narrow(member)
                                   ? noise_[format][i] / rung.noise /
                                         std::ranges::count_if(layer.members, is_narrow)
                                   : 0,
             .share_of_cost = CostOf(layer, rung.formats[i]) / whole_cost / layer.members.size(),
             .note = layer.note});
      }
    }
    return rows;
  }

  Choice Finish(size_t rung, double error) {
    Choice choice = ChoiceAt(rung);
    choice.used_spares = used_spares_;
    choice.outcome = {.error = error,
                      .choosing_error = OnChoosing(rung).error,
                      .rejections = rejections_,
                      .layers = RowsAt(rung)};
    return choice;
  }

  const SearchRequest& request_;
  Samples samples_;
  size_t calibrating_;  // So many of the choosing samples, from the first.
  bool used_spares_ = false;
  size_t rejections_ = 0;
  std::array<size_t, kLayerFormats> probed_ = {};  // The samples behind each format's noise.
  WeightRounder& rounder_;
  Judge judge_;
  std::vector<Layer> layers_;
  std::optional<Quantization> quantization_;
  NoiseTable noise_;
  std::vector<Rung> ladder_;
  std::map<size_t, Judge::Finding> findings_;  // Of rungs, on the choosing samples.
  std::shared_ptr<const rt2::Model> model_;
  size_t loaded_rung_ = 0;
};

}  // namespace

std::string FormatCounts(std::span<const BudgetOutcome::Layer> layers) {
  const auto count = [&](LayerFormat format) {
    return static_cast<size_t>(std::ranges::count(layers, kFormatNames[static_cast<size_t>(format)],
                                                  &BudgetOutcome::Layer::format));
  };
  std::string blocks;
  for (const LayerFormat format : {LayerFormat::kWeights4, LayerFormat::kWeights8}) {
    if (count(format) > 0)
      blocks +=
          Text("{} {}, ", Counted(count(format), "layer"), kManners[static_cast<size_t>(format)]);
  }
  return Text("{}{} in 8 bits, {} in 16 and {} in float32", blocks,
              Counted(count(LayerFormat::kInt8), "layer"), count(LayerFormat::kInt16),
              count(LayerFormat::kFloat32));
}

Choice Search(const SearchRequest& request, WeightRounder& rounder) {
  request.show_progress("running the model as it is");
  return Searcher(request, rounder).Run();
}

}  // namespace ge
