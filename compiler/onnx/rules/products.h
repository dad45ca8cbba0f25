// The imports of Gemm and Conv, on which those of ONNX Runtime's fused ops build.
#pragma once

#include "compiler/onnx/import/node_import.h"

namespace ge::onnx {

void ImportGemm(NodeImport& n);
void ImportConv(NodeImport& n);

bool MayBeFloat16(const NodeImport& n, const Values& operands);
// In float16 a product may overflow before a factor brings it back, so GEMM does both at once. It
// takes the attributes transA and transB, and `c` may be null.
void EmitWideGemm(NodeImport& n, Value* a, Value* b, Value* c, double alpha, double beta);

}  // namespace ge::onnx
