// ONNX Runtime's attention ops.
#include "compiler/onnx/rules/parts.h"

namespace ge::onnx {
namespace {

using rt2::Code;

void RotaryEmbedding(NodeImport& n) {
  n.Ignore("is_packed_batching");  // It only lets there be more tokens than angles.
  n.Ignore("scale");               // ONNX Runtime does not apply it either.
  n.Emit(n.target(), {n.input(0), n.input(2), n.input(3), n.input(1)});
}

// The scores are the last output.
void EmitAttention(NodeImport& n, const Values& inputs) {
  n.Emit(n.wants(3) ? n.target() + "WithScores" : n.target(), inputs);
}

void GroupQueryAttention(NodeImport& n) {
  if (n.Take("sliding_window_cache", false)) {
    n.Fail(Code::kUnsupported,
           "a cache that evicts (sliding_window_cache) is not supported; export the model with a "
           "cache of full length");
  }
  if (const int64_t bits = n.TakeInt("kv_cache_bit_width", 0); bits != 0 && bits != 8) {
    n.Fail(Code::kUnsupported, "a cache of {} bits is not supported; export it as int8 or floats",
           bits);
  }
  // The scales' shapes say the same.
  for (const char* key : {"k_quant_type", "v_quant_type"}) n.Ignore(key);
  if (!n.wants(3)) n.Ignore("qk_output");
  EmitAttention(n, n.inputs());
}

void MultiHeadAttention(NodeImport& n) { EmitAttention(n, n.inputs()); }

// The length of the past, if the caches are buffers of a fixed size.
Value* TakeBufferedLength(NodeImport& n, size_t port, Value* past) {
  return n.Take("past_present_share_buffer", false) && past != nullptr ? n.input(port) : nullptr;
}

void DecoderMaskedMultiHeadAttention(NodeImport& n) {
  n.Ignore("output_qk");
  Values inputs = n.optional(1) != nullptr ? Values{n.input(0), n.input(1), n.input(2)}
                                           : SplitLastAxis(n, n.input(0), 3);
  inputs.insert(inputs.end(),
                {n.optional(10), n.optional(3), n.optional(4), n.optional(5), n.optional(6),
                 TakeBufferedLength(n, 7, n.optional(5)), n.optional(9)});
  EmitAttention(n, inputs);
}

// `projected` holds the queries, keys and values side by side, and `past` is [2, ...].
void EmitPackedAttention(NodeImport& n, Value* projected, Value* mask, Value* added, Value* past,
                         Value* past_length) {
  Values inputs = SplitLastAxis(n, projected, 3, n.Take("qkv_hidden_sizes", Ints()));
  inputs.insert(inputs.end(), {nullptr, mask, added});
  for (const int64_t half : {0, 1})
    inputs.push_back(past != nullptr ? Pick(n, past, n.IntScalar(half)) : nullptr);
  inputs.push_back(past_length);
  n.Emit(n.target(), inputs);
  if (n.wants(1)) n.SetResult(1, {n.Helper("Pack", {n.result(1), n.result(2)}, {{"N", 2}})});
}

void Attention(NodeImport& n) {
  Value* projected = Plus(n, n.Helper("BatchMatMulV2", {n.input(0), n.input(1)}), n.optional(2));
  EmitPackedAttention(n, projected, n.optional(3), n.optional(5), n.optional(4),
                      TakeBufferedLength(n, 6, n.optional(4)));
}

void QAttention(NodeImport& n) {
  IgnoreIf(n, "past_present_share_buffer", 0);  // It has no input for the length.
  Value* product =
      n.Helper("MatMulInteger", {n.input(0), n.input(1), n.optional(6), n.optional(7)});
  EmitPackedAttention(n, Plus(n, AsFloats(n, product, n.input(3), n.input(4)), n.input(2)),
                      n.optional(5), nullptr, n.optional(8), nullptr);
}

void LinearAttention(NodeImport& n) {
  n.Ignore("chunk_size");
  IgnoreIf(n, "state_window", 0);
  n.Emit(n.target(), n.inputs());
}

void CausalConvWithState(NodeImport& n) {
  IgnoreIf(n, "ndim", 1);
  IgnoreIf(n, "state_channels_last", -1);
  for (const char* key : {"channels_last", "state_window", "state_length", "state_update_capacity",
                          "input_channels", "input_channel_offset"}) {
    IgnoreIf(n, key, 0);
  }
  n.Emit(n.target(), n.inputs());
}

std::vector<Rule> AttentionRules() {
  return InMicrosoftDomain({
      {"RotaryEmbedding", RotaryEmbedding},
      {"GroupQueryAttention", GroupQueryAttention},
      {"MultiHeadAttention", MultiHeadAttention},
      {"DecoderMaskedMultiHeadAttention", DecoderMaskedMultiHeadAttention},
      {"Attention", Attention},
      {"QAttention", QAttention},
      {"LinearAttention", LinearAttention},
      {"CausalConvWithState", CausalConvWithState},
  });
}

const ImportRules kRules(AttentionRules);

}  // namespace
}  // namespace ge::onnx
