// Recurrent layers. One product takes the whole sequence through the input weights, and a loop
// does the rest.
#include <algorithm>
#include <cctype>
#include <span>
#include <string>
#include <utility>

#include "compiler/ops/composite/loops.h"
#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

using Strings = std::vector<std::string>;

struct Activation {
  std::string name;  // In lower case.
  double alpha = 0;
  double beta = 0;

  Array operator()(Array x) const {
    if (HasAttr(x.op(), "clip")) x = Clamp(x, -Float(x.op(), "clip"), Float(x.op(), "clip"));
    return Unclipped(x);
  }

  Array Unclipped(Array x) const {
    if (name == "sigmoid") return Sigmoid(x);
    if (name == "tanh") return Tanh(x);
    if (name == "relu") return Apply("Relu", {x});
    if (name == "affine") return x * alpha + beta;
    if (name == "scaledtanh") return Tanh(x * beta) * alpha;
    if (name == "leakyrelu") return Apply("LeakyRelu", {x}, {{"negative_slope", alpha}});
    if (name == "thresholdedrelu") return Apply("ThresholdedRelu", {x}, {{"alpha", alpha}});
    if (name == "hardsigmoid") return Apply("HardSigmoid", {x}, {{"alpha", alpha}, {"beta", beta}});
    if (name == "elu") return Apply("Elu", {x}, {{"alpha", alpha}});
    if (name == "softsign") return Apply("Softsign", {x});
    if (name == "softplus") return Apply("Softplus", {x});
    x.op().Fail(Code::kUnsupported, "its activation '{}' is not supported", name);
  }
};

// Those of the step's direction. The lists of parameters skip the activations that have none.
std::vector<Activation> ActivationsOf(const Expansion& op, const Strings& defaults) {
  const auto& given = op.attr<Strings>("activations");
  std::span<const double> alphas = op.attr<std::vector<double>>("activation_alpha");
  std::span<const double> betas = op.attr<std::vector<double>>("activation_beta");
  const auto take = [](std::span<const double>& list, double otherwise) {
    return list.empty() ? otherwise : std::exchange(list, list.subspan(1)).front();
  };
  std::vector<Activation> all;
  for (std::string name : given.empty() ? defaults : given) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    Activation& activation = all.emplace_back(Activation{name});
    const bool has_beta = name == "affine" || name == "scaledtanh" || name == "hardsigmoid";
    if (has_beta || (name.ends_with("elu") && name != "relu")) {
      activation.alpha = take(alphas, name == "leakyrelu" ? 0.01 : name == "hardsigmoid" ? 0.2 : 1);
    }
    if (has_beta) activation.beta = take(betas, name == "hardsigmoid" ? 0.5 : 0);
  }
  const auto count = std::ssize(defaults);
  const int64_t first = given.empty() ? 0 : Int(op, "direction_index") * count;
  if (std::ssize(all) < first + count)
    op.Fail(Code::kShapeMismatch, "it needs {} activations for each direction", count);
  return {all.begin() + first, all.begin() + first + count};
}

// Part `index` of those that lie side by side on the last axis.
Array Gate(Array x, int64_t index, Expr width) { return x.Slice(-1, width * index, width); }

// A matrix [inputs, gates] of floats, or of bytes with their scale and zero point.
struct Weights {
  Array matrix;
  Array scale;
  Array zero_point;

  // Bytes multiply x as bytes too. `running` marks the rows that count for its range.
  Array Times(Array x, Array running, Array bias = {}) const {
    if (!scale) return Apply("BatchMatMulV2", {x, matrix, bias});
    const Arrays bytes = ApplyAll("DynamicQuantizeLinear", {running ? Where(running, x, 0) : x});
    const Array sums = Apply("MatMulInteger", {bytes[0], matrix, bytes[2], zero_point});
    const Array y = x.Like(sums) * (bytes[1] * scale);
    return bias ? y + bias : y;
  }

  // From those of all directions, in which floats are [directions, gates, inputs].
  Weights Of(int64_t direction) const {
    if (!scale) return {matrix.At(0, direction).Transposed()};
    return {matrix.At(0, direction), scale.At(0, direction), zero_point.At(0, direction)};
  }
};

Array Running(Array trip, Array lengths) { return lengths ? trip < lengths.Unsqueeze(1) : Array(); }

// A sequence that has ended keeps its states, and gives zeros.
Arrays Advanced(Array trip, Array lengths, const Arrays& before, Arrays after) {
  const Array running = Running(trip, lengths);
  for (size_t i = 0; i < after.size(); ++i) {
    // Broadcasting would hide that a state keeps its shape, which the loop needs to know.
    after[i] = (running ? Where(running, after[i], before[i]) : after[i]).Reshape(before[i].dims());
  }
  const Array y = running ? Where(running, after[0], 0).Reshape(after[0].dims()) : after[0];
  after.push_back(y);
  return after;
}

Arrays RnnStep(Expansion& op, Array trip, Array h, Array x, Array r, Array lengths) {
  const Activation f = ActivationsOf(op, {"tanh"})[0];
  return Advanced(trip, lengths, {h}, {f(MatMul(h, r) + x.Gather(0, trip))});
}

Arrays GruStep(Expansion& op, Array trip, Array h, Array x, Array r, Array lengths, Array r_bias) {
  const std::vector<Activation> f = ActivationsOf(op, {"sigmoid", "tanh"});
  const Expr width = h.dim(1);
  const Array now = x.Gather(0, trip);
  // Where the reset comes after it, one product serves all three gates.
  const bool resets_last = Flag(op, "linear_before_reset");
  const Array sums = MatMul(h, resets_last ? r : Gate(r, 0, 2 * width));
  const auto gate = [&](int64_t index) {
    return f[0](Gate(sums, index, width) + Gate(now, index, width));
  };
  const Array update = gate(0);
  const Array reset = gate(1);
  const Array linear = resets_last ? Gate(sums, 2, width) : MatMul(reset * h, Gate(r, 2, width));
  const Array biased = r_bias ? linear + r_bias : linear;
  const Array candidate = f[1](Gate(now, 2, width) + (resets_last ? reset * biased : biased));
  return Advanced(trip, lengths, {h}, {(1 - update) * candidate + update * h});
}

// The gates are in the order input, output, forget, cell.
Arrays LstmStep(Expansion& op, Array trip, Array h, Array c, Array x, Array r, Array lengths,
                Array peepholes, Array r_scale, Array r_zero) {
  const std::vector<Activation> f = ActivationsOf(op, {"sigmoid", "tanh", "tanh"});
  const Expr width = h.dim(1);
  // ONNX Runtime quantises the last step's output, which is zeros if a sequence had ended by then.
  const Array sums =
      Weights{r, r_scale, r_zero}.Times(h, Running(trip - 1, lengths)) + x.Gather(0, trip);
  const auto gate = [&](int64_t index, Array cell) {
    const Array sum = Gate(sums, index, width);
    return f[0](peepholes ? sum + Gate(peepholes, index, width) * cell : sum);
  };
  const Array input = gate(0, c);
  const Array cell =
      (Flag(op, "input_forget") ? 1 - input : gate(2, c)) * c + input * f[1](Gate(sums, 3, width));
  return Advanced(trip, lengths, {h, c}, {gate(1, cell) * f[2].Unclipped(cell), cell});
}

struct Layer {
  Array x;
  Weights w;
  Weights r;
  Array bias;
  Array lengths;
  Arrays states;
  Array peepholes;
};

// Returns y and the last states, with time and the batch first.
Arrays RunDirection(const Layer& layer, int64_t direction, bool backwards) {
  Expansion& op = layer.x.op();
  const std::string type = layer.states.size() == 2 ? "LSTM" : op.node().type();
  const Array lengths = layer.lengths ? layer.lengths.As(DataType::kInt64) : Array();
  const auto in_order = [&](Array x) {
    if (!backwards) return x;
    return lengths ? Apply("ReverseSequence", {x, lengths}) : x.Reversed(0);
  };
  const Weights r = layer.r.Of(direction);
  const Expr width = r.matrix.dim(0);
  const Expr gates = r.matrix.dim(1);
  Array bias;
  Array extra = layer.peepholes ? layer.peepholes.At(0, direction) : Array();
  if (layer.bias) {
    const Array both = layer.bias.At(0, direction);
    // A GRU adds the last part of the recurrent bias inside its step.
    const Expr early = type == "GRU" ? 2 * width : gates;
    bias = Gate(both, 0, gates) + both.Slice(0, gates, early).Pad(0, 0, gates - early, 0);
    if (type == "GRU") extra = Gate(both, 5, width);
  }
  Arrays states;
  for (const Array& state : layer.states) {
    states.push_back(state ? state.At(Flag(op, "layout") ? 1 : 0, direction)
                           : layer.x.Like(0).BroadcastTo({layer.x.dim(1), width}));
  }
  // ONNX Runtime quantises x up to the end of the longest sequence.
  const Array reached =
      lengths && layer.w.scale ? Iota(op, layer.x.dim(0)).Along(0, 3) < lengths.Amax({0}) : Array();
  const Array projected = layer.w.Of(direction).Times(in_order(layer.x), reached, bias);
  Arrays results = Repeat(op, layer.x.dim(0), type + "Step", states,
                          {projected, r.matrix, lengths, extra, r.scale, r.zero_point},
                          {{"direction_index", direction}});
  std::ranges::rotate(results, results.end() - 1);
  results[0] = in_order(results[0]);
  // As in ONNX Runtime, an empty sequence ends with zeros, and not with its first states.
  for (size_t i = 1; lengths && i < results.size(); ++i)
    results[i] = Where(lengths.Unsqueeze(1) > 0, results[i], 0);
  return results;
}

Arrays Run(Layer layer) {
  Expansion& op = layer.x.op();
  for (const size_t port : {0, 1, 2}) op.RequireRank(port, 3);
  const bool batch_first = Flag(op, "layout");
  if (batch_first) layer.x = layer.x.MoveAxis(0, 1);
  const std::string_view direction =
      Choice(op, "direction", {"forward", "reverse", "bidirectional"});
  const Arrays first = RunDirection(layer, 0, direction == "reverse");
  const Arrays second = direction == "bidirectional" ? RunDirection(layer, 1, true) : Arrays();
  Arrays results;
  for (size_t port = 0; port < first.size(); ++port) {
    const Array both =
        Stack(second.empty() ? Arrays{first[port]} : Arrays{first[port], second[port]}, -3);
    results.push_back(batch_first ? both.MoveAxis(-2, 0) : both);
  }
  return results;
}

Arrays OneState(Expansion& /*op*/, Array x, Array w, Array r, Array bias, Array lengths, Array h) {
  return Run({x, {w}, {r}, bias, lengths, {h}});
}

Arrays Lstm(Expansion& /*op*/, Array x, Array w, Array r, Array bias, Array lengths, Array h,
            Array c, Array peepholes) {
  return Run({x, {w}, {r}, bias, lengths, {h, c}, peepholes});
}

Arrays DynamicQuantizeLstm(Expansion& /*op*/, Array x, Array w, Array r, Array bias, Array lengths,
                           Array h, Array c, Array peepholes, Array w_scale, Array w_zero,
                           Array r_scale, Array r_zero) {
  return Run({x, {w, w_scale, w_zero}, {r, r_scale, r_zero}, bias, lengths, {h, c}, peepholes});
}

std::vector<AttrDef> CellAttrs(std::vector<AttrDef> attrs) {
  attrs.insert(attrs.end(), {{"activation_alpha", std::vector<double>()},
                             {"activation_beta", std::vector<double>()},
                             {"activations", Strings()},
                             AttrDef::Optional("clip", AttrType::kFloat)});
  return attrs;
}

std::vector<OpDef> RecurrentOps() {
  const AttrDef direction = {"direction", "forward"};
  const AttrDef layout = {"layout", 0};
  const AttrDef index = {"direction_index", 0};
  const AttrDef linear = {"linear_before_reset", 0};
  const AttrDef coupled = {"input_forget", 0};
  const std::vector<PortDef> inputs = {"x", "w", "r", "b?", "sequence_lens?", "initial_h?"};
  return {
      {.name = "RNN",
       .doc = "A simple recurrent layer.",
       .inputs = inputs,
       .outputs = {"y", "y_h"},
       .attrs = CellAttrs({direction, layout}),
       .expand = Wide(OneState)},
      {.name = "GRU",
       .doc = "A gated recurrent layer.",
       .inputs = inputs,
       .outputs = {"y", "y_h"},
       .attrs = CellAttrs({direction, layout, linear}),
       .expand = Wide(OneState)},
      {.name = "LSTM",
       .doc = "A long short-term memory layer.",
       .inputs = {"x", "w", "r", "b?", "sequence_lens?", "initial_h?", "initial_c?", "p?"},
       .outputs = {"y", "y_h", "y_c"},
       .attrs = CellAttrs({direction, layout, coupled}),
       .expand = Wide(Lstm)},
      {.name = "DynamicQuantizeLSTM",
       .doc = "LSTM with transposed 8-bit weights, which quantises x and each hidden state.",
       .inputs = {"x", "w", "r", "b?", "sequence_lens?", "initial_h?", "initial_c?", "p?",
                  "w_scale", "w_zero_point", "r_scale", "r_zero_point"},
       .outputs = {"y", "y_h", "y_c"},
       .attrs = CellAttrs({direction, layout, coupled}),
       .expand = Wide(DynamicQuantizeLstm)},
      {.name = "RNNStep",
       .doc = "One time step of RNN.",
       .inputs = {"trip", "h", "x", "r", "lengths?"},
       .outputs = {"h", "y"},
       .attrs = CellAttrs({index}),
       .internal = true,
       .expand = Formula(RnnStep)},
      {.name = "GRUStep",
       .doc = "One time step of GRU.",
       .inputs = {"trip", "h", "x", "r", "lengths?", "r_bias?"},
       .outputs = {"h", "y"},
       .attrs = CellAttrs({index, linear}),
       .internal = true,
       .expand = Formula(GruStep)},
      {.name = "LSTMStep",
       .doc = "One time step of LSTM.",
       .inputs = {"trip", "h", "c", "x", "r", "lengths?", "p?", "r_scale?", "r_zero_point?"},
       .outputs = {"h", "c", "y"},
       .attrs = CellAttrs({index, coupled}),
       .internal = true,
       .expand = Formula(LstmStep)},
  };
}

const BuiltinOps kOps(RecurrentOps);

}  // namespace
}  // namespace ge::composite
