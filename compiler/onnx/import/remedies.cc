#include "compiler/onnx/import/remedies.h"

#include <algorithm>
#include <initializer_list>

#include "compiler/onnx/proto/model.h"

namespace ge::onnx {

std::string_view RemedyFor(std::string_view domain, std::string_view type) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> types) {
    return domain == kMicrosoftDomain && std::ranges::count(types, type) > 0;
  };
  if (domain == "com.microsoft.nchwc" || domain == "com.ms.internal.nhwc" ||
      is_one_of({"NhwcFusedConv"})) {
    return "ONNX Runtime saved this model with layouts for one kind of machine. Compile the "
           "original model, or save it with graph_optimization_level ORT_ENABLE_EXTENDED or lower";
  }
  if (is_one_of({"EPContext", "Snpe"}))
    return "This model holds code that was compiled for another runtime. Compile the original "
           "model";
  if (is_one_of({"BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"})) {
    return "A search over tokens is not part of a model here. Compile the decoder by itself, with "
           "--state, and choose the tokens in your program";
  }
  if (is_one_of({"PackedAttention", "PackedMultiHeadAttention", "RemovePadding", "RestorePadding",
                 "PagedAttention", "LongformerAttention", "DecoderAttention",
                 "DecoderMaskedSelfAttention", "GatedRelativePositionBias", "BiasSoftmax",
                 "BiasDropout", "FusedMatMulActivation", "GemmFloat8"}) ||
      (domain == kMicrosoftDomain && type.starts_with("QOrdered"))) {
    return "ONNX Runtime optimised this model for a GPU. Compile the original model, or optimise "
           "it for a CPU";
  }
  if (is_one_of({"MoE", "QMoE", "SparseAttention", "MRotaryEmbedding", "GatedDeltaNet"}))
    return "Export the model with torch.onnx.export, which spells such layers out in standard ops";
  return {};
}

}  // namespace ge::onnx
