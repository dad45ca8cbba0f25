#include "runtime_rt2/format/require.h"

#include "runtime_rt2/base/error.h"

namespace rt2 {

void RejectPlan(std::string_view expectation) {
  throw Error(Code::kCorruptModel, "the model's plan is invalid (expected: {}); compile it again",
              expectation);
}

}  // namespace rt2
