// How each ONNX op enters the graph.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/onnx/import/node_import.h"

namespace ge::onnx {

struct Rule {
  std::string_view type;
  // The op that it usually becomes; empty if it leaves no node. The docs show it.
  std::string_view target;
  // Null where the target takes the same inputs, and attributes of the same names.
  void (*import)(NodeImport&) = nullptr;
  std::string_view domain = kDefaultDomain;
};

const Rule* FindRule(std::string_view domain, std::string_view type);

// Other rules build on these.
// In float16 a product may overflow before a factor brings it back, so GEMM does both at once. It
// takes the attributes transA and transB, and `c` may be null.
bool MayBeFloat16(const NodeImport& n, const Values& operands);
void EmitWideGemm(NodeImport& n, Value* a, Value* b, Value* c, double alpha, double beta);
void ImportGemm(NodeImport& n);
void ImportConv(NodeImport& n);

// One from each file of this folder.
std::vector<Rule> MathRules();
std::vector<Rule> TensorRules();
std::vector<Rule> LayerRules();
std::vector<Rule> ControlRules();
std::vector<Rule> SequenceRules();
std::vector<Rule> QuantizationRules();
std::vector<Rule> MicrosoftRules();

}  // namespace ge::onnx
