// Chooses the float32 temporaries that a device may keep in 16 bits: the factors and results of
// products, if every step that touches them allows it. Masks, positions, scores and the inner
// values of a spelled-out norm may lie far outside float16's range, and stay float32.
#pragma once

#include <unordered_map>

#include "compiler/lowering/plan/view.h"
#include "runtime_rt2/format/plan_generated.h"

namespace ge {

struct StepSpec;

// Of what the step is allowed, what is worth taking. `dense` is NONE for another kind of step.
rt2::fb::Precision PrecisionOf(const StepSpec& step, rt2::fb::DenseOp dense);

class Narrowing {
 public:
  void Note(const StepSpec& step, rt2::fb::DenseOp dense);
  void KeepWide(BufferId buffer) { buffers_[buffer].wide = true; }

  // Once all steps have been noted.
  rt2::fb::Precision StorageOf(BufferId buffer) const;

 private:
  struct Uses {
    rt2::fb::Precision wanted = rt2::fb::Precision::Origin;
    bool wide = false;
  };

  std::unordered_map<BufferId, Uses> buffers_;
};

}  // namespace ge
