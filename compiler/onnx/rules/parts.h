// Parts of imports that several rules share, above all those of ONNX Runtime's fused ops.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/onnx/import/rule.h"

namespace ge::onnx {

std::vector<Rule> InMicrosoftDomain(std::vector<Rule> rules);

// Accepts an attribute that we implement only at its default.
void IgnoreIf(NodeImport& n, std::string_view key, int64_t value);

Value* Plus(NodeImport& n, Value* x, Value* addend);  // Which may be null.
Value* AsFloat32(NodeImport& n, Value* x);            // Null for null.
// Restores the model's type. Unlike a Cast in the model, it need not round to 16 bits.
Value* InTypeOf(NodeImport& n, Value* x, Value* like);
Value* Pick(NodeImport& n, Value* x, Value* indices);
Values SplitLastAxis(NodeImport& n, Value* x, int64_t count, const Ints& sizes = {});
Value* ChannelsFirst(NodeImport& n, Value* x);
void ThenChannelsLast(NodeImport& n);
void ThenReshapeLike(NodeImport& n, Value* like);
// Dequantises sums to the type of `b_scale`. Neither they nor the product of the scales need fit
// float16.
Value* AsFloats(NodeImport& n, Value* sums, Value* a_scale, Value* b_scale, Value* bias = nullptr);

// These are defined beside the rules of their standard ops.
void ImportGemm(NodeImport& n);
void ImportConv(NodeImport& n);
void EmitConv(NodeImport& n, Values inputs);
void ImportGridSample(NodeImport& n);
void ImportRecurrent(NodeImport& n);
// With `flattens`, as before opset 13, it works on all the axes from `axis` on.
void EmitSoftmax(NodeImport& n, Value* x, int64_t axis, bool flattens);

bool MayBeFloat16(const NodeImport& n, const Values& operands);
// In float16 a product may overflow before a factor brings it back, so GEMM does both at once. It
// takes the attributes transA and transB, and `c` may be null.
void EmitWideGemm(NodeImport& n, Value* a, Value* b, Value* c, double alpha, double beta);

}  // namespace ge::onnx
