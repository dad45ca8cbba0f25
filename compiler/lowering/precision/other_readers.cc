#include "compiler/lowering/precision/other_readers.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/core/byte_tensors.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/precision/number_formats.h"
#include "compiler/ops/liveness.h"

namespace ge {
namespace {

// Where a step reads a matrix or a long vector that is computed from a weight, and has no encoding.
std::vector<Use> PlainReads(const Graph& graph) {
  std::vector<const Value*> open;
  for (const Node* constant : graph.Nodes("Const")) {
    if (constant->output()->constant()->count() > kSmallConstant)
      open.push_back(constant->output());
  }
  std::unordered_set<const Node*> seen;
  std::vector<Use> reads;
  while (!open.empty()) {
    const Value& value = *open.back();
    open.pop_back();
    for (const Use& use : value.uses()) {
      const Node& reader = *use.node;
      if (!reader.constant_number()) {
        if (CountOf(value.dims()) > kSmallConstant && TakesAnyTensor(reader)) reads.push_back(use);
      } else if (!reader.Is("EncodedWeight") && seen.insert(&reader).second) {
        open.insert(open.end(), reader.outputs().begin(), reader.outputs().end());
      }
    }
  }
  std::ranges::sort(reads, {}, [](const Use& use) { return std::tuple(use.node->id(), use.port); });
  return reads;
}

class Reader {
 public:
  // `plain` has the keys of all constants that steps read with no encoding.
  Reader(LazyBuilder& builder, PackedMatrices& packed, const std::set<std::string>& plain, Use use)
      : builder_(builder),
        packed_(packed),
        plain_(plain),
        node_(*use.node),
        port_(use.port),
        weight_(node_.input(port_)) {}

  void Run() {
    const bool gathers = port_ == 0 && node_.Is("GatherV2");
    const bool selects =
        port_ == 0 && (node_.Is("Window") || node_.Is("GatherElements") || node_.Is("GatherND"));
    if (gathers) gathered_axis_ = AxesIn(*node_.input(2), weight_->rank())[0];
    if (!gathers && !(selects ? IsWorthDecoding(*weight_) : MayDecodeInEachRun(*weight_))) return;
    FindCodes();
    // To decode a whole table would cost such a reader far more than its own work.
    if (selects) packing_.reset();
    if (selects && coding_.axis && !node_.Is("Window")) return;
    if (!packing_ && !is_second_copy_ && SizeOf(coding_.codes) >= SizeOf(weight_->dtype())) return;

    builder_->set_origin(node_.name());
    const AtRunTime at_run_time(builder_.context());
    if (!gathers && !selects)
      return builder_.graph().SetInput(node_, port_, Decoded(AllCodes(), std::identity()));
    Value* codes = packing_ ? GatheredFromPacked() : Selected(AllCodes());
    builder_.graph().ReplaceUses(*node_.output(), *Decoded(codes, [this](Value* numbers) {
      return SelectedAlike(numbers);
    }));
  }

 private:
  void FindCodes() {
    codes_ = weight_;
    coding_ = {.codes = weight_->dtype()};
    // An embedding that is tied to a 16-bit product is rounded with it, unless it is kept.
    if (gathered_axis_ && NumberFormatOf(node_) != DataType::kFloat) {
      FindPacking([](rt2::Encoding encoding) { return encoding == rt2::Encoding::kInt16Panels; });
      if (packing_) return;
    }
    if (weight_->constant() == nullptr) {
      Coding coding = CodingOf(*weight_, builder_.context().evaluator);
      // A product's sums round anyway. Any other reader may compare or floor what it reads.
      if (coding.exact || FactorCount(node_) > 0) {
        coding_ = std::move(coding);
        codes_ = CodesOf(*builder_, weight_);
      }
    }
    const Node* transpose = MadeBy(codes_, "Transpose");
    is_second_copy_ = transpose != nullptr && IsWorthDecoding(*codes_) &&
                      plain_.contains(ConstantKey(*transpose->input(0)));
    // Otherwise, weights that a precision mode has rounded serve only the products that it applies
    // to.
    FindPacking([](rt2::Encoding encoding) {
      return encoding != rt2::Encoding::kBfloat16Panels && encoding != rt2::Encoding::kInt16Panels;
    });
  }

  void FindPacking(bool (*serves)(rt2::Encoding)) {
    if (codes_->rank() < 2 || !IsWorthDecoding(*codes_)) return;
    const Dims& dims = codes_->dims();
    const bool by_first_axis = gathered_axis_ == 0;
    if (gathered_axis_ && !by_first_axis && dims.size() > 2) return;
    const Expr rows = by_first_axis ? dims[0] : Product(std::span(dims).first(dims.size() - 1));
    matrix_.emplace(builder_, codes_, *rows.constant());
    for (const Packing& packing : packed_.Of(*matrix_)) {
      if (!packing_ && serves(packing.encoding)) packing_ = packing;
    }
  }

  // Rows (axis 0) or columns of the matrix, each as a row.
  Value* FromPacked(size_t axis, Value* indices) {
    Value* encoded = EncodeMatrix(builder_, matrix_->base, *matrix_, *packing_);
    const bool flipped = packing_->transposed != matrix_->transposed;
    Value* stored = AddLookup(*builder_, encoded, flipped ? 1 - axis : axis, indices);
    return stored->dtype() == codes_->dtype() ? stored : AsUnsigned(*builder_, stored);
  }

  Value* GatheredFromPacked() {
    Value* indices = node_.input(1);
    Value* rows =
        FromPacked(*gathered_axis_, builder_->Reshape(indices, {Product(indices->dims())}));
    return builder_->Reshape(gathered_axis_ == 0 ? rows : builder_->Transpose(rows, {1, 0}),
                             node_.output()->dims());
  }

  Value* AllCodes() {
    if (packing_) return builder_->Reshape(FromPacked(0, nullptr), codes_->dims());
    return is_second_copy_ ? builder_->Add(WithInputs(codes_->producer()))[0] : codes_;
  }

  Value* Selected(Value* codes) {
    NodeSpec spec = WithInputs(node_);
    spec.inputs[0] = codes;
    return builder_->Add(std::move(spec))[0];
  }

  // The same selection from the numbers of the channels.
  Value* SelectedAlike(Value* numbers) {
    const size_t axis = *coding_.axis;
    if (node_.Is("Window")) {
      const auto at = [&](size_t port) { return (*node_.input(port)->elements())[axis]; };
      return builder_->Slice(numbers, axis, at(1), at(2), at(3));
    }
    if (axis == gathered_axis_) return Selected(numbers);
    Dims dims = numbers->dims();
    const auto gathered = dims.erase(dims.begin() + static_cast<ptrdiff_t>(*gathered_axis_));
    dims.insert(gathered, node_.input(1)->rank(), 1);
    return builder_->Reshape(numbers, dims);
  }

  // `select` is applied to whatever has a number for each channel.
  Value* Decoded(Value* x, const std::function<Value*(Value*)>& select) {
    using Channel = Coding::Channel;
    const auto apply = [&](const char* type, float Channel::* field) {
      const std::vector<double> numbers = coding_.Each(field);
      if (numbers.empty()) return;
      Ints shape(coding_.axis ? weight_->rank() : 0, 1);
      if (coding_.axis) shape[*coding_.axis] = std::ssize(numbers);
      Value* operand = builder_->Const(Tensor::FromFloats(DataType::kFloat, shape, numbers));
      x = builder_->Op(
          type, {builder_->Cast(x, DataType::kFloat), coding_.axis ? select(operand) : operand});
    };
    apply("Sub", &Channel::zero);
    apply("Mul", &Channel::scale);
    apply("RealDiv", &Channel::divisor);
    if (coding_.rounding != DataType::kFloat) x = builder_->Cast(x, coding_.rounding);
    apply("Mul", &Channel::gain);
    return builder_->Cast(x, weight_->dtype());
  }

  LazyBuilder& builder_;
  PackedMatrices& packed_;
  const std::set<std::string>& plain_;
  Node& node_;
  size_t port_;
  Value* weight_;
  std::optional<size_t> gathered_axis_;
  Coding coding_;
  Value* codes_ = nullptr;
  bool is_second_copy_ = false;  // Whether the codes are the transpose of what another step reads.
  std::optional<Matrix> matrix_;
  std::optional<Packing> packing_;
};

}  // namespace

// Attention reads its mask through views that a decoded copy would lose. The others either pack
// their constants or hand them on.
bool TakesAnyTensor(const Node& reader) {
  return !reader.Is("FusedAttention") && !reader.Is("MatMulInt16") && !IsQuantized(reader) &&
         !reader.Is("BlockMatMul") && !reader.Is("BlockLookup") && reader.subgraph_count() == 0 &&
         !BindsSymbols(reader);
}

bool MayDecodeInEachRun(const Value& constant) {
  for (const Node* owner = constant.producer().graph().owner(); owner != nullptr;
       owner = owner->graph().owner()) {
    if (owner->Is("Loop")) return false;
  }
  return IsWorthDecoding(constant);
}

void DecodeForOtherReaders(std::deque<LazyBuilder>& builders, PackedMatrices& packed) {
  std::vector<std::vector<Use>> reads;
  std::set<std::string> plain;
  for (const LazyBuilder& builder : builders) {
    for (const Use& use : reads.emplace_back(PlainReads(builder.graph())))
      plain.insert(ConstantKey(*use.node->input(use.port)));
  }
  for (size_t i = 0; i < builders.size(); ++i) {
    for (const Use& use : reads[i]) Reader(builders[i], packed, plain, use).Run();
  }
}

}  // namespace ge
