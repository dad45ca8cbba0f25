// Non-maximum suppression.
#include <algorithm>
#include <cmath>
#include <memory>
#include <span>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/kernels.h"

namespace rt2 {
namespace {

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
};

bool Overlaps(const Box& a, const Box& b, float threshold) {
  const Box common{std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
                   std::min(a.right, b.right)};
  if (common.bottom <= common.top || common.right <= common.left) return false;
  return common.area() / (a.area() + b.area() - common.area()) > threshold;
}

struct Candidate {
  int64_t index;
  float score;
};

class SuppressionKernel final : public Kernel {
  using Step = contract::NonMaxSuppression;

 public:
  explicit SuppressionKernel(const fb::NonMaxSuppression& op) : centered_(op.center_point_box()) {}

  size_t Prepare(const StepShapes& shapes) override {
    boxes_ = shapes[Step::kBoxes];
    scores_ = shapes[Step::kScores];
    selected_ = shapes[Step::kSelected];
    has_floor_ = shapes[Step::kScoreThreshold].present();
    return boxes_.dims[1] * (sizeof(Candidate) + sizeof(Box));
  }

  void Run(const StepData& data) override {
    int64_t count = 0;
    for (int64_t batch = 0; batch < scores_.dims[0] && scores_.ElementCount() > 0; ++batch) {
      for (int64_t label = 0; label < scores_.dims[1]; ++label) {
        Select(data, batch, label, count);
      }
    }
    *data.output<int64_t>(Step::kCount) = count;
  }

  std::string_view name() const override { return "NonMaxSuppression"; }

 private:
  Box BoxAt(const StepData& data, int64_t batch, int64_t index) const {
    const float* at =
        data.input<float>(Step::kBoxes) + batch * boxes_.strides[0] + index * boxes_.strides[1];
    const int64_t step = boxes_.strides[2];
    const float a = at[0], b = at[step], c = at[2 * step], d = at[3 * step];
    if (centered_) return {b - d / 2, a - c / 2, b + d / 2, a + c / 2};
    return {std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
  }

  std::span<Candidate> Candidates(const StepData& data, int64_t batch, int64_t label) const {
    const float* scores =
        data.input<float>(Step::kScores) + batch * scores_.strides[0] + label * scores_.strides[1];
    auto* candidates = reinterpret_cast<Candidate*>(data.scratch);
    size_t count = 0;
    for (int64_t i = 0; i < scores_.dims[2]; ++i) {
      const float score = scores[i * scores_.strides[2]];
      if (has_floor_ ? score > *data.input<float>(Step::kScoreThreshold) : !std::isnan(score))
        candidates[count++] = {i, score};
    }
    return {candidates, count};
  }

  void Select(const StepData& data, int64_t batch, int64_t label, int64_t& count) const {
    const int64_t limit = *data.input<int64_t>(Step::kLimit);
    const float threshold = *data.input<float>(Step::kIouThreshold);
    const auto worse = [](const Candidate& a, const Candidate& b) {
      return a.score != b.score ? a.score < b.score : a.index > b.index;
    };
    // A heap, because the limit is usually reached long before the candidates run out.
    std::span<Candidate> heap = Candidates(data, batch, label);
    std::ranges::make_heap(heap, worse);
    auto* kept = reinterpret_cast<Box*>(heap.data() + scores_.dims[2]);
    for (int64_t kept_count = 0; kept_count < limit && !heap.empty();) {
      const int64_t index = heap.front().index;
      std::ranges::pop_heap(heap, worse);
      heap = heap.first(heap.size() - 1);
      const Box box = BoxAt(data, batch, index);
      const auto covers = [&](const Box& other) { return Overlaps(box, other, threshold); };
      if (std::any_of(kept, kept + kept_count, covers)) continue;
      kept[kept_count++] = box;
      Require(count < selected_.dims[0], "room for every selected box");
      int64_t* triple = data.output<int64_t>(Step::kSelected) + count++ * selected_.strides[0];
      triple[0] = batch;
      triple[selected_.strides[1]] = label;
      triple[2 * selected_.strides[1]] = index;
    }
  }

  bool centered_;
  bool has_floor_ = false;
  Operand boxes_;
  Operand scores_;
  Operand selected_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::NonMaxSuppression& op) {
  return std::make_unique<SuppressionKernel>(op);
}

}  // namespace rt2
