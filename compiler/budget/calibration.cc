#include "compiler/budget/calibration.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/evaluate.h"
#include "compiler/ops/builder.h"

namespace ge {
namespace {

constexpr double kDeviationsOfRoom = 4;
constexpr double kLeastRoom = 1.3;  // A few runs may agree by chance.
// Fewer pixels or tokens than this, as in the pooled features of a classifier, say little of what
// another input will bring. Their ranges get more room.
constexpr double kEnoughPositions = 128;

// The outputs that stand for each observation.
enum Summary : size_t { kLows, kHighs, kSums, kCount, kSummaries };

// The model reduces each tensor as it goes, so a run takes no more memory than any other.
std::unique_ptr<Graph> WithSummaries(const Graph& graph,
                                     std::span<const Observation> observations) {
  std::unique_ptr<Graph> copy = graph.Clone();
  Builder builder(*copy);
  std::vector<Value*> outputs;
  for (const auto& [value, channel_axis] : observations) {
    Value* x = copy->Find(value->producer().id())->output(value->port());
    Ints axes(x->rank());
    std::iota(axes.begin(), axes.end(), 0);
    if (channel_axis < axes.size()) axes.erase(axes.begin() + static_cast<ptrdiff_t>(channel_axis));
    for (const char* reduction : {"ReduceMin", "ReduceMax", "ReduceSum"})
      outputs.push_back(builder.Reduce(reduction, x, axes, /*keep_dims=*/false));
    outputs.push_back(builder.Op("Size", {x}));
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < outputs.size(); ++i) names.push_back(rt2::Text("summary {}", i));
  copy->SetOutputs(std::move(outputs), std::move(names));
  return copy;
}

// The greatest values of several runs.
class Peaks {
 public:
  void Add(double peak) {
    greatest_ = std::max(greatest_, peak);
    sum_ += peak;
    squares_ += peak * peak;
    ++count_;
  }

  // Clipping costs far more than a coarser step, so it leaves room by how much the runs differ.
  double Bound() const {
    const double mean = sum_ / count_;
    const double deviation = std::sqrt(std::max((squares_ / count_) - (mean * mean), 0.0));
    return std::max(greatest_ * kLeastRoom, mean + (kDeviationsOfRoom * deviation));
  }

 private:
  double greatest_ = -std::numeric_limits<double>::infinity();
  double sum_ = 0;
  double squares_ = 0;
  double count_ = 0;
};

class Ranges {
 public:
  void Add(const Interval& range) {
    seen_.Include(range);
    lows_.Add(-range.low);
    highs_.Add(range.high);
  }

  // A sign that never occurred, as after a ReLU, gets no room.
  Interval Expected(double room) const {
    return {seen_.low < 0 ? -lows_.Bound() * room : seen_.low,
            seen_.high > 0 ? highs_.Bound() * room : seen_.high};
  }

 private:
  Interval seen_;
  Peaks lows_;
  Peaks highs_;
};

// The limits that a Clip has set.
Interval LimitsOf(const Value& value) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Node* clip = MadeBy(&value, "ClipByValue");
  if (clip == nullptr) return {-kInfinity, kInfinity};
  return {ScalarOf(clip->input(1)).value_or(-kInfinity),
          ScalarOf(clip->input(2)).value_or(kInfinity)};
}

class Accumulator {
 public:
  void Add(std::span<const Tensor> summaries) {
    const double count = summaries[kCount].ToFloats()[0];
    if (count == 0) return;
    const std::vector<double> lows = summaries[kLows].ToFloats();
    const std::vector<double> highs = summaries[kHighs].ToFloats();
    const std::vector<double> sums = summaries[kSums].ToFloats();
    channels_.resize(sums.size());
    sums_.resize(sums.size());
    for (size_t c = 0; c < sums.size(); ++c) {
      channels_[c].Add({lows[c], highs[c]});
      sums_[c] += sums[c];
    }
    whole_.Add({std::ranges::min(lows), std::ranges::max(highs)});
    count_ += count;
  }

  std::optional<Statistics> Finish(size_t runs, const Interval& limits) const {
    if (count_ == 0) return std::nullopt;
    const double positions = count_ / channels_.size();
    const double room = std::sqrt(std::max(kEnoughPositions / positions, 1.0));
    Statistics statistics = {.range = whole_.Expected(room).Within(limits),
                             .elements = count_ / runs,
                             .positions = positions};
    for (size_t c = 0; c < sums_.size(); ++c) {
      if (!std::isfinite(sums_[c])) return std::nullopt;
      const Interval range = channels_[c].Expected(room).Within(statistics.range);
      statistics.lows.push_back(range.low);
      statistics.highs.push_back(range.high);
      statistics.means.push_back(sums_[c] * sums_.size() / count_);
    }
    return statistics;
  }

 private:
  Ranges whole_;
  std::vector<Ranges> channels_;
  std::vector<double> sums_;
  double count_ = 0;
};

}  // namespace

std::vector<std::optional<Statistics>> Calibrate(const Graph& graph,
                                                 const LoweringOptions& lowering,
                                                 std::span<const Observation> observations,
                                                 std::span<const Sample> samples) {
  const auto model = LoadOnCpu(*WithSummaries(graph, observations), lowering);
  std::vector<Accumulator> accumulators(observations.size());
  for (const Sample& sample : samples) {
    const Outputs summaries = Evaluate(*model, sample.InputsOf(graph));
    for (size_t i = 0; i < accumulators.size(); ++i)
      accumulators[i].Add(std::span(summaries).subspan(i * kSummaries, kSummaries));
  }
  std::vector<std::optional<Statistics>> statistics;
  for (size_t i = 0; i < accumulators.size(); ++i)
    statistics.push_back(accumulators[i].Finish(samples.size(), LimitsOf(*observations[i].value)));
  return statistics;
}

}  // namespace ge
