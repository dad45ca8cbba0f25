#include "runtime_rt2/cpu/gemm/scratch_plan.h"

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/limits.h"

namespace rt2 {

int64_t ScratchSize(std::initializer_list<int64_t> factors) {
  int64_t size = 1;
  for (const int64_t factor : factors) {
    if (__builtin_mul_overflow(size, factor, &size) || size > kMaxElements) {
      throw Error(Code::kLimitExceeded,
                  "a step needs more than {} elements of working memory; use smaller inputs",
                  kMaxElements);
    }
  }
  return size;
}

}  // namespace rt2
