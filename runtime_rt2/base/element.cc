#include "runtime_rt2/base/element.h"

#include "runtime_rt2/base/error.h"

namespace rt2 {

void RejectElementType(DataType dtype) {
  throw Error(Code::kInternal, "{} is not the number of an element type", static_cast<int>(dtype));
}

}  // namespace rt2
