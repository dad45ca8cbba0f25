// Attention in the forms of ONNX and of ONNX Runtime. Heads are [batch, heads, tokens, width].
#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/ops/composite/loops.h"
#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

constexpr int64_t kBlockQueries = 256;

// From [batch, tokens, heads * width]; an array of heads stays as it is.
Array ToHeads(Array x, std::string_view heads_key) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3)
    x.op().Fail(Code::kShapeMismatch, "an input of shape {} must have rank 3 or 4",
                ToString(x.dims()));
  const Expr heads = PositiveInt(x.op(), heads_key);
  return x.SplitAxis(2, {heads, ExactQuotient(x.op(), x.dim(2), heads)}).MoveAxis(2, 1);
}

Array FromHeads(Array x) { return x.MoveAxis(1, 2).MergeAxes(2, 4); }

Array SharedAmong(Array x, Expr heads) {
  return x.RepeatEach(1, ExactQuotient(x.op(), heads, x.dim(1)));
}

Array After(Array past, Array x) { return past ? Concat({past, x}, 2) : x; }

Array Plus(Array a, Array b) { return a && b ? a + b : a ? a : b; }

Array Both(Array a, Array b) { return a ? a & b : b; }

bool HasScale(const Expansion& op) { return HasAttr(op, "scale") && Float(op, "scale") != 0; }

Array ScaleFor(Array q) {
  return HasScale(q.op()) ? q.Like(Float(q.op(), "scale")) : 1 / Sqrt(q.Like(q.dim(-1)));
}

Array Scores(Array q, Array k) {
  const Array keys = SharedAmong(k, q.dim(1)).Transposed();
  // The attention step scales scores only by a constant.
  const bool constant = HasScale(q.op()) || q.dim(-1).is_constant();
  return constant ? MatMul(q, keys) * ScaleFor(q) : MatMul(q * ScaleFor(q), keys);
}

Array Capped(Array scores) {
  const double cap = Float(scores.op(), "softcap");
  return cap > 0 ? Tanh(scores / cap) * cap : scores;
}

Array Softmax(Array scores) { return Apply("SoftmaxV2", {scores}); }

Array Mixed(Array weights, Array v) {
  return MatMul(weights, SharedAmong(weights.Like(v), weights.dim(1)));
}

// What to add to the scores, which `like` gives the type of.
Array Penalty(Array allowed, Array like, double amount = -kInfinity) {
  return allowed ? Where(allowed, like.Like(0), amount) : allowed;
}

// The keys that a query sees, by where they lie from its own position: causality, or a window.
struct Band {
  ArrayLike offset = 0;  // How many keys precede the first query. An array is [batch, 1, 1].
  std::optional<int64_t> behind;
  std::optional<int64_t> ahead;

  bool limits() const { return behind || ahead; }
};

// A band is the same along each diagonal of the scores, so its mask is a view of one vector.
Array Masked(Array scores, Array bias, const Band& band) {
  if (!band.limits()) return Plus(scores, bias);
  Expansion& op = scores.op();
  const Expr queries = scores.dim(-2);
  const Expr keys = scores.dim(-1);
  const Array lag = queries - Iota(op, queries + keys) + band.offset;
  Array seen;
  if (band.behind) seen = lag <= *band.behind;
  if (band.ahead) seen = Both(seen, lag >= -*band.ahead);
  const auto spread = [&](Array x) { return Apply("Diagonals", {x, Sizes(op, {queries, keys})}); };
  // The sum of two masks would be a whole matrix, but the attention step takes one of each kind.
  return bias ? Where(spread(seen), scores, -kInfinity) + bias
              : scores + spread(Penalty(seen, scores));
}

// The part of a bias for `count` of the queries.
Array RowsOf(Array bias, Expr queries, Expr first, Expr count) {
  if (!bias || count == queries || bias.rank() < 2 || bias.dim(-2) == 1) return bias;
  Dims dims = bias.dims();
  dims.end()[-2] = queries;
  return bias.BroadcastTo(dims).Slice(-2, first, count);
}

// A sink takes a share of each row's weight, and has no value.
Array Weights(Array scores, Array sink) {
  if (!sink) return Softmax(scores);
  const Array column = sink.BroadcastTo(Joined(scores.dims(0, 3), {1}));
  return Softmax(Concat({scores, column}, 3)).Slice(3, 0, scores.dim(3));
}

// The last block may overlap the one before it.
Array AttentionBlock(Expansion& op, Array trip, Array y, Array q, Array k, Array v, Array offset,
                     Array bias, Array sink) {
  const Expr count = Min(q.dim(2), kBlockQueries);
  const Expr first = Min(trip.ReadInt() * kBlockQueries, q.dim(2) - count);
  const Band band = {offset + first, OptionalInt(op, "behind"), OptionalInt(op, "ahead")};
  const Array scores = Masked(Capped(Scores(q.Slice(2, first, count), k)),
                              RowsOf(bias, q.dim(2), first, count), band);
  return Apply("TensorScatter", {y, Mixed(Weights(scores, sink), v), Sizes(op, {first})},
               {{"axis", 2}});
}

// What stands for `y`, the result of attention over these operands. The attention step keeps its
// scores to itself, but has no cap, sink or float64; those hold theirs a block at a time.
Array InBlocksIfUnfused(Array y, Array q, Array k, Array v, const Band& band, Array bias,
                        Array sink) {
  Expansion& op = y.op();
  const bool fuses = Float(op, "softcap") <= 0 && !sink && q.dtype() == DataType::kFloat;
  if (fuses || !band.limits() || Provably(LessEqual(q.dim(2), kBlockQueries))) return y;
  Attrs reach;
  if (band.behind) reach.emplace("behind", *band.behind);
  if (band.ahead) reach.emplace("ahead", *band.ahead);
  return Repeat(op, CeilDiv(q.dim(2), kBlockQueries), "AttentionBlock",
                {y.Like(0).BroadcastTo(y.dims())},
                {q, k, v, band.offset.ToArray(op, DataType::kInt64), bias, sink}, reach)[0];
}

// Whether the bias and the band leave a query no key. It broadcasts against the scores.
Array Blind(Array scores, Array bias, const Band& band) {
  if (!band.limits()) return Equals(bias.Amax({-1}), -kInfinity);
  Expansion& op = scores.op();
  const Expr keys = scores.dim(-1);
  const Array position = (Iota(op, scores.dim(-2)) + band.offset).Unsqueeze(-1);
  const auto bound = [&](std::optional<int64_t> reach, int64_t sign, int64_t more, Expr otherwise) {
    if (!reach) return position.Like(otherwise);
    return Clamp(position + ((sign * std::min(*reach, kSizeBounds.max)) + more), 0, keys);
  };
  const Array begin = bound(band.behind, -1, 0, 0);
  const Array end = bound(band.ahead, 1, 1, keys);
  if (!bias) return begin >= end;
  // Running counts give the number of visible keys between any two.
  const Array visible = (~Equals(bias, -kInfinity)).As(DataType::kInt32);
  const Array counts =
      Apply("CumSum", {visible.BroadcastTo(Joined(visible.dims(0, visible.rank() - 1), {keys})),
                       Scalar(op, DataType::kInt64, -1)})
          .Pad(-1, 1, 0, 0)
          .BroadcastTo(Joined(scores.dims(0, 3), {keys + 1}));
  const auto before = [&](Array key) {
    return counts.GatherElements(3, key.BroadcastTo(Joined(scores.dims(0, 3), {1})));
  };
  return Equals(before(begin), before(end));
}

Band AttentionBand(Array q, Array past, Array valid_keys) {
  const Expansion& op = q.op();
  Band band;
  if (valid_keys) band.offset = valid_keys.Along(0, 3) - q.dim(2);
  if (past) band.offset = past.dim(2);
  if (Int(op, "left_window_size") >= 0) band.behind = Int(op, "left_window_size");
  if (Int(op, "right_window_size") >= 0) band.ahead = Int(op, "right_window_size");
  if (Flag(op, "is_causal")) band.ahead = 0;
  return band;
}

Array AttentionBias(Array q, Array k, Array mask, Array valid_keys) {
  Expansion& op = q.op();
  if (mask) {
    mask = mask.dtype() == DataType::kBool ? Penalty(mask, q) : q.Like(mask);
    if (mask.rank() == 0) mask = mask.Unsqueeze(0);
    const Expr missing = Max(k.dim(2) - mask.dim(-1), 0);
    const Expr pads = Flag(op, "pad_mask") ? 1 : NotEqual(mask.dim(-1), 1);
    mask = mask.Pad(-1, 0, Select(pads, missing, 0), -kInfinity);
  }
  return valid_keys ? Plus(mask, Penalty(Iota(op, k.dim(2)) < valid_keys.Along(0, 4), q)) : mask;
}

Arrays Attention(Expansion& op, Array query, Array key, Array value, Array mask, Array past_key,
                 Array past_value, Array valid_keys) {
  const Array q = ToHeads(query, "q_num_heads").Widened();
  const Array k = After(past_key, ToHeads(key, "kv_num_heads"));
  const Array v = After(past_value, ToHeads(value, "kv_num_heads"));
  const Array bias = AttentionBias(q, k, mask, valid_keys);
  const Band band = AttentionBand(q, past_key, valid_keys);
  Arrays stages = {Scores(q, k.Widened())};
  stages.push_back(Capped(stages[0]));
  stages.push_back(Masked(stages[1], bias, band));
  stages.push_back(Softmax(stages[2]));
  Array y = InBlocksIfUnfused(Mixed(stages[3], v), q, k.Widened(), v, band, bias, {});
  if (bias || band.behind) {
    const Array blind = Blind(stages[2], bias, band);
    y = Where(blind, 0, y);
    stages[3] = Where(blind, 0, stages[3]);
  }
  const int64_t stage = Int(op, "qk_matmul_output_mode");
  if (stage < 0 || stage > 3)
    op.Fail(Code::kUnsupported, "qk_matmul_output_mode must be from 0 to 3, not {}", stage);
  return {query.Like(query.rank() == 3 ? FromHeads(y) : y), k, v, query.Like(stages[stage])};
}

Array RotatedNeighbours(Array x, Array cos, Array sin) {
  const Array first = x.Slice(3, 0, cos.dim(-1), 2), second = x.Slice(3, 1, cos.dim(-1), 2);
  return Stack({first * cos - second * sin, first * sin + second * cos}, 4).MergeAxes(3, 5);
}

// In the form that lowering makes one step of.
Array RotatedHalves(Array x, Array cos, Array sin) {
  const Expr half = cos.dim(-1);
  const Array swapped = Concat({-x.Slice(3, half, half), x.Slice(3, 0, half)}, 3);
  const Array by_cos = x * Concat({cos, cos}, -1);
  return by_cos + swapped * Concat({sin, sin}, -1);
}

// `cos` and `sin` are [batch, tokens, pairs].
Array Rotated(Array x, Array cos, Array sin, bool interleaved) {
  const Expr pairs = cos.dim(-1);
  const Array turned = (interleaved ? RotatedNeighbours : RotatedHalves)(
      x.Slice(3, 0, 2 * pairs), cos.Unsqueeze(-3), sin.Unsqueeze(-3));
  const Expr rest = x.dim(3) - (2 * pairs);
  return rest == 0 ? turned : Concat({turned, x.Slice(3, 2 * pairs, rest)}, 3);
}

// As in ONNX Runtime, one position may stand for the first, and the caches may give the width.
Array RotaryEmbedding(Expansion& op, Array input, Array cos, Array sin, Array positions) {
  const bool by_width = input.rank() == 3 && Int(op, "num_heads") == 0;
  const Array x =
      by_width
          ? input.SplitAxis(2, {ExactQuotient(op, input.dim(2), 2 * cos.dim(-1)), 2 * cos.dim(-1)})
                .MoveAxis(2, 1)
          : ToHeads(input, "num_heads");
  if (positions && positions.rank() < 2) positions = positions.Scalar() + Iota(op, x.dim(2));
  const int64_t turned = Int(op, "rotary_embedding_dim");
  const auto angles = [&](Array cache) {
    return (positions ? cache.Gather(0, positions) : cache)
        .Slice(-1, 0, turned > 0 ? turned / 2 : cache.dim(-1));
  };
  const Array y = Rotated(x, angles(cos), angles(sin), Flag(op, "interleaved"));
  return input.rank() == 3 ? FromHeads(y) : y;
}

// The mask holds each sequence's length; the ends and then the starts; the lengths and then
// offsets, which follow from them; or a flag for each key. One of rank 4 has a row for every
// position.
Array UnpaddedKeys(Array mask, Array q, Array k) {
  if (mask.rank() == 4) mask = mask.Slice(2, k.dim(2) - q.dim(2), q.dim(2)).Slice(3, 0, k.dim(2));
  if (mask.rank() == 2) mask = mask.Unsqueeze(1);
  if (mask.rank() > 1) return (mask.rank() == 3 ? mask.Unsqueeze(1) : mask) > 0;
  Expansion& op = k.op();
  const Expr batch = k.dim(0);
  const Expr count = Select(Equal(mask.dim(0), (3 * batch) + 2), batch, mask.dim(0));
  op.Require(Or(Equal(count, batch), Equal(count, 2 * batch)),
             "its mask has {} numbers for a batch of {}", {mask.dim(0), batch});
  const Array bounds =
      mask.Slice(0, 0, count).As(DataType::kInt64).Pad(0, 0, (2 * batch) - count, 0).Along(0, 4);
  const Array index = Iota(op, k.dim(2));
  return (index < bounds.Slice(0, 0, batch)) & (index >= bounds.Slice(0, batch, batch));
}

// Queries, keys and values as heads. They may come side by side, as [batch, tokens, heads, 3,
// width] or with the keys and values as [batch, tokens, heads, 2, width].
Arrays BiasedHeads(Array query, Array key, Array value, Array bias) {
  Arrays parts = {query, key, value};
  if (!value) {
    const int64_t first = key ? 1 : 0;
    const Array packed = parts[first];
    query.op().RequireRank(first, 5);
    query.op().Require(Equal(packed.dim(3), 3 - first), "it packs {} tensors, and must pack {}",
                       {packed.dim(3), 3 - first});
    for (int64_t i = first; i < 3; ++i) parts[i] = packed.At(3, i - first).MergeAxes(2, 4);
  }
  if (!parts[1]) query.op().Fail(Code::kInvalidGraph, "it has values but no keys");
  const Expr hidden = parts[0].dim(-1);
  for (int64_t i = 0; i < 3; ++i) {
    const Array x = parts[i];
    parts[i] =
        ToHeads(bias && x.rank() == 3 ? x + bias.Slice(0, hidden * i, x.dim(2)) : x, "num_heads");
  }
  return parts;
}

// With the angles of GPT-NeoX, from position `first` on.
Array RotatedFrom(Array x, Expr first) {
  constexpr double kBase = 10000;
  Expansion& op = x.op();
  const int64_t stated = Int(op, "rotary_embedding_dim");
  const Expr pairs = FloorDiv(stated > 0 ? stated : x.dim(3), 2);
  const Array rates = Pow(x.Like(kBase), -Iota(op, pairs, x.dtype()) / pairs);
  const Array angles = (x.Like(Iota(op, x.dim(2)) + first).Unsqueeze(1) * rates).Unsqueeze(0);
  return Rotated(x, Cos(angles), Sin(angles), false);
}

// In a beam search, each earlier token lies in the row of the beam that made it.
Array FromOwnBeams(Array x, Array beams, Expr past) {
  Expansion& op = x.op();
  const Array chosen = beams.Slice(2, 0, past).As(DataType::kInt64);
  const Array rows = (chosen + (Iota(op, beams.dim(0)) * beams.dim(1)).Along(0, 3))
                         .Reshape({x.dim(0), 1, past, 1});
  const Array earlier = x.Slice(2, 0, past);
  return Concat({earlier.GatherElements(0, rows.BroadcastTo(earlier.dims())),
                 x.Slice(2, past, x.dim(2) - past)},
                2);
}

// With `past_length`, the caches are buffers of a fixed size that hold so many tokens.
Arrays MultiHeadAttentionWithScores(Expansion& op, Array query, Array key, Array value, Array bias,
                                    Array mask, Array added, Array past_key, Array past_value,
                                    Array past_length, Array beams) {
  const bool buffered = past_key && past_value && past_length;
  const Expr past = buffered ? past_length.ReadInt() : past_key ? past_key.dim(2) : 0;
  Arrays heads = BiasedHeads(query, key, value, bias);
  if (Flag(op, "do_rotary")) {
    for (const size_t part : {0, 1}) heads[part] = RotatedFrom(heads[part], past);
  }
  const Expr total = past + heads[1].dim(2);
  if (buffered) {
    op.Require(And(LessEqual(0, past), LessEqual(total, past_key.dim(2))),
               "its cache has room for {} tokens, and cannot take {} after {}",
               {past_key.dim(2), heads[1].dim(2), past});
  }
  const auto cached = [&](Array cache, Array x) {
    return buffered ? Apply("TensorScatter", {cache, x, Sizes(op, {past})}) : After(cache, x);
  };
  const auto held = [&](Array cache) {
    if (!buffered) return cache;
    return beams ? FromOwnBeams(cache.Slice(2, 0, total), beams, past) : cache.Slice(2, 0, total);
  };
  const Array keys = cached(past_key, heads[1]), values = cached(past_value, heads[2]);
  const Array q = heads[0], k = held(keys), v = held(values);
  if (buffered && mask && mask.rank() > 1) mask = mask.Slice(-1, 0, Min(total, mask.dim(-1)));
  if (buffered && added) added = added.Slice(-1, 0, total);
  const Array penalty = Plus(
      added, Penalty(mask ? UnpaddedKeys(mask, q, k) : mask, q, Float(op, "mask_filter_value")));
  const Expr queries = q.dim(2);
  const auto attend = [&](Expr first, Expr count, const Band& band) -> Arrays {
    const Array rows = RowsOf(penalty, queries, first, count);
    const Array scores = Masked(Scores(q.Slice(2, first, count), k), rows, band);
    return {FromHeads(Mixed(Softmax(scores), v)), keys, values, scores};
  };
  if (!Flag(op, "unidirectional") || queries == 1) return attend(0, queries, {});
  const Band causal = {.offset = past, .ahead = 0};
  if (Provably(LessEqual(k.dim(2), past + queries))) return attend(0, queries, causal);
  // As in ONNX Runtime, the last query sees every key, however many more keys there are.
  const Expr last = Min(queries, 1);
  const Arrays most = attend(0, queries - last, causal), rest = attend(queries - last, last, {});
  return {Concat({most[0], rest[0]}, 1), keys, values, Concat({most[3], rest[3]}, 2)};
}

// A cache of GroupQueryAttention. With a scale, for the tensor or for each channel, it holds int8.
struct GroupCache {
  Array past;
  Array scale;

  Array ScaleFor(Array x) const {
    return scale.count() == 1 ? scale.Scalar() : scale.Reshape({x.dim(1), 1, x.dim(3)});
  }
  Array With(Array x, Array start, Expr total) const {
    if (scale) x = (x / ScaleFor(x)).Saturated(DataType::kInt8);
    const Array before = past ? past : x.Slice(2, 0, 0);
    if (before.dtype() != x.dtype()) {
      x.op().Fail(Code::kUnsupported,
                  "its cache is {}; export it in the type of the keys, or as int8 with scales",
                  Name(before.dtype()));
    }
    return Apply("TensorScatter", {before.Pad(2, 0, Max(total - before.dim(2), 0), 0), x, start});
  }
  Array Read(Array cache, Expr total) const {
    const Array held = cache.Slice(2, 0, total);
    return scale ? scale.Like(held) * ScaleFor(held) : held;
  }
};

Array NormalizedHeads(Array x, Array gain, std::string_view epsilon_key) {
  const Expansion& op = x.op();
  const double epsilon = Float(op, HasAttr(op, epsilon_key) ? epsilon_key : "qk_norm_epsilon");
  return gain ? Apply("RMSNormalization", {x, gain}, {{"epsilon", epsilon}}) : x;
}

// The caches may be longer than what they hold: `last_index` says where each sequence ends.
Arrays GroupQueryAttentionWithScores(Expansion& op, Array query, Array key, Array value,
                                     Array past_key, Array past_value, Array last_index,
                                     Array total_length, Array cos, Array sin, Array positions,
                                     Array added, Array sink, Array k_scale, Array v_scale,
                                     Array q_gain, Array k_gain, Array query_lengths) {
  const Expr q_heads = PositiveInt(op, "num_heads");
  const Expr kv_heads = PositiveInt(op, "kv_num_heads");
  const bool packed = !key || !value;
  const Expr width = ExactQuotient(op, query.dim(2), packed ? q_heads + (2 * kv_heads) : q_heads);
  const auto heads = [&](Array x, Expr first, Expr count) {
    return (packed ? query.Slice(2, first * width, count * width) : x)
        .SplitAxis(2, {count, width})
        .MoveAxis(2, 1);
  };
  Array q = NormalizedHeads(heads(query, 0, q_heads), q_gain, "q_norm_epsilon");
  Array k = NormalizedHeads(heads(key, q_heads, kv_heads), k_gain, "k_norm_epsilon");
  const Array last = last_index.As(DataType::kInt64).Flatten();
  const Array start =
      Maximum(query_lengths ? last + 1 - last.Like(query_lengths) : last + (1 - q.dim(2)), 0);
  if (Flag(op, "do_rotary")) {
    op.RequireRank(7, 2);
    op.RequireRank(8, 2);
    if (!positions) positions = start.Unsqueeze(1) + Iota(op, q.dim(2));
    // The padding after a chunk may lie beyond the last angle.
    if (query_lengths) positions = Minimum(positions, cos.dim(0) - 1);
    for (Array* x : {&q, &k})
      *x = Rotated(*x, cos.Gather(0, positions), sin.Gather(0, positions),
                   Flag(op, "rotary_interleaved"));
  }
  const Expr total = Max(total_length.ReadInt(), 0);
  const GroupCache key_cache = {past_key, k_scale}, value_cache = {past_value, v_scale};
  const Array keys = key_cache.With(k, start, total);
  const Array values = value_cache.With(heads(value, q_heads + kv_heads, kv_heads), start, total);
  k = key_cache.Read(keys, total);
  if (added) added = added.Slice(3, 0, total);
  Band band = {.offset = start.Along(0, 3)};
  Array bias = added, unpadded;
  if (Flag(op, "causal")) {
    band.ahead = 0;
  } else {
    unpadded = Penalty(Iota(op, total) <= last.Along(0, 4), q);
    bias = Plus(added, unpadded);
  }
  if (Int(op, "local_window_size") > 0) band.behind = Int(op, "local_window_size") - 1;
  if (sink || Int(op, "smooth_softmax") == 1) sink = sink ? sink.Along(1, 4) : q.Like(0);
  const Array v = value_cache.Read(values, total);
  const Array capped = Capped(Scores(q, k));
  const Array weights = Weights(Masked(capped, bias, band), sink);
  const Array y = FromHeads(InBlocksIfUnfused(Mixed(weights, v), q, k, v, band, bias, sink));
  if (!HasAttr(op, "qk_output") || Int(op, "qk_output") != 1) return {y, keys, values, weights};
  // ONNX Runtime gives 0 for the keys that a query does not see.
  const Array hidden = Masked(q.Like(0).BroadcastTo(capped.dims()), unpadded, band) < 0;
  return {y, keys, values, Where(hidden, 0, Plus(capped, added))};
}

// The same op with only its first three outputs.
OpDef WithoutScores(OpDef def, const char* name, const char* doc) {
  def.name = name;
  def.doc = doc;
  def.outputs.pop_back();
  std::erase_if(def.attrs, [](const AttrDef& attr) { return attr.name == "qk_output"; });
  def.expand = [expand = std::move(def.expand)](Expansion& op) {
    std::vector<Value*> results = expand(op);
    results.pop_back();
    return results;
  };
  return def;
}

Arrays LinearAttentionStep(Expansion& /*op*/, Array trip, Array state, Array q, Array k, Array v,
                           Array decay, Array beta) {
  const auto row = [&](Array x) { return x.Gather(2, trip).Unsqueeze(2); };
  const Array faded = decay ? state * Exp(row(decay).Transposed()) : state;
  const Array change = beta ? row(beta) * (row(v) - MatMul(row(k), faded)) : row(v);
  state = (faded + row(k).Transposed() * change).Reshape(state.dims());
  return {state, MatMul(row(q), SharedAmong(state, q.dim(1))).Without({2}), state};
}

Arrays LinearAttention(Expansion& op, Array query, Array key, Array value, Array past, Array decay,
                       Array beta) {
  const std::string_view rule =
      Choice(op, "update_rule", {"linear", "gated", "delta", "gated_delta"});
  if (rule.starts_with("gated") != op.has(4) || rule.ends_with("delta") != op.has(5)) {
    op.Fail(Code::kInvalidGraph, "whether it has a decay and a beta does not fit its rule '{}'",
            rule);
  }
  const std::string_view state_heads = Int(op, "v_num_heads") != 0 ? "v_num_heads" : "kv_num_heads";
  const auto heads = [](Array x, std::string_view count) {
    return x ? ToHeads(x.Widened(), count) : x;
  };
  const Array v = heads(value, state_heads);
  const Array k = SharedAmong(heads(key, "kv_num_heads"), v.dim(1));
  Array q = heads(query, "q_num_heads");
  q = SharedAmong(q * ScaleFor(q), Max(q.dim(1), v.dim(1)));
  const Array state =
      past ? v.Like(past) : v.Like(0).BroadcastTo({v.dim(0), v.dim(1), k.dim(3), v.dim(3)});
  const Arrays results = Repeat(op, v.dim(2), "LinearAttentionStep", {state},
                                {q, k, v, heads(decay, state_heads),
                                 beta ? beta.Widened().MoveAxis(2, 1).Unsqueeze(3) : beta});
  const Array kept = past ? past : query;
  return {query.Like(FromHeads(results[1].MoveAxis(0, 2))), kept.Like(results[0]),
          kept.Like(results[2].MoveAxis(0, 1))};
}

std::vector<OpDef> AttentionOps() {
  const AttrDef scale = AttrDef::Optional("scale", AttrType::kFloat);
  const std::vector<PortDef> with_scores = {"y", "present_key", "present_value", "qk"};
  const OpDef multi_head = {
      .name = "MultiHeadAttentionWithScores",
      .doc = "MultiHeadAttention, and its scores before the softmax.",
      .inputs = {"query", "key?", "value?", "bias?", "key_padding_mask?", "attention_bias?",
                 "past_key?", "past_value?", "past_sequence_length?", "cache_indirection?"},
      .outputs = with_scores,
      .attrs = {{"num_heads", AttrType::kInt},
                {"mask_filter_value", -10000.0},
                scale,
                {"unidirectional", 0},
                {"do_rotary", 0},
                {"rotary_embedding_dim", 0}},
      .expand = Wide(MultiHeadAttentionWithScores)};
  const OpDef group_query = {
      .name = "GroupQueryAttentionWithScores",
      .doc = "GroupQueryAttention, and its scores before (`qk_output` 1) or after (2) the softmax.",
      .inputs = {"query", "key?", "value?", "past_key?", "past_value?", "seqlens_k",
                 "total_sequence_length", "cos_cache?", "sin_cache?", "position_ids?",
                 "attention_bias?", "head_sink?", "k_scale?", "v_scale?", "q_norm_weight?",
                 "k_norm_weight?", "query_seqlens?"},
      .outputs = with_scores,
      .attrs = {{"num_heads", AttrType::kInt},
                {"kv_num_heads", AttrType::kInt},
                {"do_rotary", 0},
                {"rotary_interleaved", 0},
                {"local_window_size", -1},
                scale,
                {"smooth_softmax", -1},
                {"softcap", 0.0},
                {"causal", 1},
                {"qk_norm_epsilon", double{1e-6F}},
                AttrDef::Optional("q_norm_epsilon", AttrType::kFloat),
                AttrDef::Optional("k_norm_epsilon", AttrType::kFloat),
                {"qk_output", 1}},
      .expand = Wide(GroupQueryAttentionWithScores)};
  return {
      {.name = "Attention",
       .doc =
           "Scaled dot-product attention, with masks, grouped heads and a cache. A mask with too "
           "few columns is padded, but one column is broadcast unless `pad_mask`.",
       .inputs = {"q", "k", "v", "attn_mask?", "past_key?", "past_value?", "nonpad_kv_seqlen?"},
       .outputs = {"y", "present_key", "present_value", "qk_matmul_output"},
       .attrs = {{"is_causal", 0},
                 {"q_num_heads", 0},
                 {"kv_num_heads", 0},
                 scale,
                 {"softcap", 0.0},
                 {"left_window_size", -1},
                 {"right_window_size", -1},
                 {"qk_matmul_output_mode", 0},
                 {"pad_mask", 1}},
       .expand = Formula(Attention)},
      {.name = "AttentionBlock",
       .doc = "Writes the attention of one block of queries into y.",
       .inputs = {"trip", "y", "q", "k", "v", "offset", "bias?", "sink?"},
       .attrs = {scale,
                 {"softcap", 0.0},
                 AttrDef::Optional("behind", AttrType::kInt),
                 AttrDef::Optional("ahead", AttrType::kInt)},
       .internal = true,
       .expand = Formula(AttentionBlock)},
      {.name = "RotaryEmbedding",
       .doc = "Turns pairs of features by angles that depend on the position.",
       .inputs = {"x", "cos_cache", "sin_cache", "position_ids?"},
       .attrs = {{"interleaved", 0}, {"num_heads", 0}, {"rotary_embedding_dim", 0}},
       .expand = Wide(RotaryEmbedding)},
      multi_head,
      WithoutScores(multi_head, "MultiHeadAttention",
                    "ONNX Runtime's attention over projected queries, keys and values."),
      group_query,
      WithoutScores(group_query, "GroupQueryAttention",
                    "ONNX Runtime's attention with grouped heads and a cache."),
      {.name = "LinearAttention",
       .doc = "Attention as a recurrence over a matrix of state for each head.",
       .inputs = {"query", "key", "value", "past_state?", "decay?", "beta?"},
       .outputs = {"y", "present_state", "states"},
       .attrs = {{"q_num_heads", AttrType::kInt},
                 {"kv_num_heads", AttrType::kInt},
                 {"v_num_heads", 0},
                 scale,
                 {"update_rule", "gated_delta"}},
       .expand = Formula(LinearAttention)},
      {.name = "LinearAttentionStep",
       .doc = "One token of LinearAttention.",
       .inputs = {"trip", "state", "q", "k", "v", "decay?", "beta?"},
       .outputs = {"state", "y", "snapshot"},
       .internal = true,
       .expand = Formula(LinearAttentionStep)},
  };
}

const BuiltinOps kOps(AttentionOps);

}  // namespace
}  // namespace ge::composite
