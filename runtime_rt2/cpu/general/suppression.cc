// Non-maximum suppression.
#include <algorithm>
#include <cmath>
#include <memory>
#include <span>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/boxes.h"
#include "runtime_rt2/cpu/general/fold.h"
#include "runtime_rt2/cpu/general/kernels.h"

namespace rt2 {
namespace {

struct Candidate {
  int64_t index;
  float score;
};

void Append(const Box& box, BoxGroup* groups, int64_t count) {
  BoxGroup& group = groups[count / BoxGroup::kSize];
  const int64_t lane = count % BoxGroup::kSize;
  if (lane == 0) group = {};
  group.top[lane] = box.top;
  group.left[lane] = box.left;
  group.bottom[lane] = box.bottom;
  group.right[lane] = box.right;
}

class SuppressionKernel final : public Kernel {
  using Step = contract::NonMaxSuppression;

 public:
  explicit SuppressionKernel(const fb::NonMaxSuppression& op) : centered_(op.center_point_box()) {}

  size_t Prepare(const StepShapes& shapes) override {
    boxes_ = shapes[Step::kBoxes];
    scores_ = shapes[Step::kScores];
    selected_ = shapes[Step::kSelected];
    has_floor_ = shapes[Step::kScoreThreshold].present();
    return boxes_.dims[1] * sizeof(Candidate) +
           DivideUp(boxes_.dims[1], BoxGroup::kSize) * sizeof(BoxGroup);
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
    const int64_t size = scores_.dims[2], stride = scores_.strides[2];
    const float floor = has_floor_ ? *data.input<float>(Step::kScoreThreshold) : -INFINITY;
    const auto count_below = RT2_DISPATCH(kFoldKernels).count_below;
    for (int64_t i = 0; i < size; ++i) {
      // Most scores are below the threshold.
      if (stride == 1 && scores[i] < floor) i += count_below(scores + i, size - 1 - i, 1, floor);
      const float score = scores[i * stride];
      if (has_floor_ ? score > floor : !std::isnan(score)) candidates[count++] = {i, score};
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
    auto* kept = reinterpret_cast<BoxGroup*>(heap.data() + scores_.dims[2]);
    const auto overlaps_any = RT2_DISPATCH(kBoxKernels).overlaps_any;
    for (int64_t kept_count = 0; kept_count < limit && !heap.empty();) {
      const int64_t index = heap.front().index;
      std::ranges::pop_heap(heap, worse);
      heap = heap.first(heap.size() - 1);
      const Box box = BoxAt(data, batch, index);
      if (overlaps_any(box, kept, DivideUp(kept_count, BoxGroup::kSize), threshold)) continue;
      Append(box, kept, kept_count++);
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
