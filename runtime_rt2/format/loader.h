// From the sections of an OM file, of any format, to a plan of the present one.
#pragma once

#include "runtime_rt2/format/container.h"
#include "runtime_rt2/format/verifier.h"

namespace rt2 {

// The result may point into `sections.plan`. The weights are not read.
VerifiedPlan LoadPlan(const OmSections& sections);

}  // namespace rt2
