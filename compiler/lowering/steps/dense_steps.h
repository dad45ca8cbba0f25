// What the lowerings of the dense ops share. The terms are those of contracts/steps.h.
#pragma once

#include <optional>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/emit/op_lowering.h"

namespace ge {

bool HasContiguousRows(const View& view);
bool IsRows(const View& view);
// [all other axes, last axis]
Dims RowDims(const Dims& dims);

// Tells the plan that the step could take the view as rounded rows, if it lies as those do. They
// are kept so where all steps that touch the tensor agree, and so all its readers round it anyway.
View MayBeRounded(View view, bool step_allows = true);
// Whether a product multiplies rounded rows.
bool RoundsRows(const Node& product);

// Absent for an absent input.
View OptionalInput(OpLowering& op, size_t port, const AxisOrder& order = {},
                   const ViewTest& also = {});

fb::Activation ActivationStruct(const Node& node, std::string_view key = kActivation);
flatbuffers::Offset<fb::Epilogue> EpilogueTable(OpLowering& op);

}  // namespace ge
