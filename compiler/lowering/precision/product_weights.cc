#include "compiler/lowering/precision/product_weights.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/prefetch.h"
#include "compiler/lowering/core/exact_sums.h"
#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/precision/number_formats.h"
#include "compiler/lowering/precision/other_readers.h"
#include "compiler/ops/core/window.h"
#include "runtime_rt2/encodings/scaled_panels.h"

namespace ge {
namespace {

using rt2::Encoding;

// Below this depth, rounding a row and scaling its sums cost what 16-bit products save.
constexpr int64_t kLeastInt16Depth = 32;
// An expansion is several times as wide as its rows, and its sums stay in the L1 cache.
constexpr int64_t kLeastInt16ExpansionDepth = 16;

// The encoding that keeps such codes as they are, if there is one, and else float32 panels.
Encoding EncodingOf(const Coding& coding) {
  const DataType codes = coding.codes == DataType::kUint8 ? DataType::kInt8 : coding.codes;
  for (const rt2::ScaledFormat& format : rt2::kScaledFormats) {
    if (format.codes == codes && format.rounding == coding.rounding &&
        !rt2::IsForInt16Products(format.encoding))
      return format.encoding;
  }
  return Encoding::kPanels;
}

class ProductWeights {
 public:
  ProductWeights(LazyBuilder& builder, PackedMatrices& packed, Node& product)
      : builder_(builder), packed_(packed), product_(product) {}

  void EncodeMatMul() {
    Value* weights = product_.input(kWeights);
    const size_t depth_axis = weights->rank() - 2;
    if (Product(std::span(weights->dims()).first(depth_axis)) != 1) return;
    const int64_t depth = *weights->dims()[depth_axis].constant();
    Choice choice = Choose(weights, depth);
    // Channels are packed as columns, even where this product then has to transpose them.
    if (choice.coding.axis == depth_axis && !IsWorthDecoding(*weights)) choice = Widened(weights);
    const Matrix matrix(builder_, choice.codes, depth);
    const bool flipped = choice.coding.axis == depth_axis;
    Pack(matrix, {choice.encoding, choice.coding, matrix.transposed != flipped},
         !choice.coding.axis && choice.encoding != Encoding::kBfloat16Panels &&
             IsWorthDecoding(*weights));
  }

  void EncodeConv() {
    if (!IsDepthwise(product_)) {
      const Expr depth = Product(std::span(product_.input(kWeights)->dims()).subspan(1));
      const int64_t groups = product_.attr<int64_t>("group");
      // Groups that fill no more than half a panel run side by side, in float32.
      const int64_t width = product_.input(kWeights)->dims()[1].constant().value_or(0);
      const bool narrow = groups > 1 && width > 0 && rt2::kPanelWidth / 2 % width == 0 &&
                          product_.input(kWeights)->dims()[0] == groups * width;
      return EncodeFilterAt(kWeights, groups, narrow ? 0 : depth.constant().value_or(0));
    }
    EncodeFilterAt(kWeights, std::nullopt, 0);
    if (const Value* expansion = product_.input(kExpansion))
      EncodeFilterAt(kExpansion, std::nullopt, expansion->dims()[1].constant().value_or(0));
  }

  // The weights are [columns, depth], or a filter.
  void EncodeQuantized() {
    Value* weights = product_.input(kWeights);
    if (product_.Is("QuantizedMatMul")) {
      Matrix matrix(builder_, weights, *weights->dims()[0].constant());
      matrix.transposed = !matrix.transposed;
      return Pack(matrix, {Encoding::kInt8Panels, {}, matrix.transposed}, false);
    }
    const bool depthwise = IsDepthwise(product_);
    Replace(kWeights,
            EncodeFilter(builder_, weights, weights,
                         depthwise ? std::nullopt : std::optional(product_.attr<int64_t>("group")),
                         depthwise ? Encoding::kPlain : Encoding::kInt8Panels, {}));
  }

 private:
  struct Choice {
    Encoding encoding;
    Value* codes;
    Coding coding;
  };

  static Choice Widened(Value* weights) { return {Encoding::kPanels, weights, {}}; }

  // As narrow as their source.
  Choice Unrounded(Value* weights) {
    if (!HasNarrowSource(*weights)) return Widened(weights);
    const Coding coding = CodingOf(*weights, builder_.context().evaluator);
    if (EncodingOf(coding) == Encoding::kPanels) return Widened(weights);
    return {EncodingOf(coding), CodesOf(*builder_, weights), coding};
  }

  // `depth` is that of the product, or 0 if it has no narrow form.
  Choice Choose(Value* weights, int64_t depth) {
    // Winograd's algorithm saves more than bfloat16 would, and needs more exact points.
    const bool bfloat16 = NumberFormatOf(product_) == DataType::kBfloat16;
    const bool winograd = IsFloatConv(product_) && MayTakeWinograd(product_);
    if (bfloat16 && !winograd && depth >= 2) return {Encoding::kBfloat16Panels, weights, {}};
    Choice choice = Unrounded(weights);
    const bool allowed = AllowsInt16(product_) || (bfloat16 && winograd);
    // Its products are only as deep as one tap.
    if (winograd && depth > 0) depth = weights->dims()[1].constant().value_or(0);
    const bool expands = product_.input(kExpansion) == weights;
    if (!allowed || depth < (expands ? kLeastInt16ExpansionDepth : kLeastInt16Depth) ||
        IsMadeOfSmallIntegers(*weights))
      return choice;
    if (SizeOf(choice.coding.codes) > 1 || choice.encoding == Encoding::kPanels)
      return {Encoding::kInt16Panels, weights, {}};
    // Bytes stay bytes. Those that are rounded after their scale are no longer integers.
    if (choice.encoding == Encoding::kScaledInt8) choice.encoding = Encoding::kScaledInt8Pairs;
    return choice;
  }

  // With `either_way`, a copy that is already packed serves even if it is the transpose.
  void Pack(const Matrix& matrix, const Packing& wanted, bool either_way) {
    std::vector<Packing>& packings = packed_.Of(matrix);
    auto packing = std::ranges::find_if(packings, [&](const Packing& other) {
      return other.encoding == wanted.encoding && other.coding.channels == wanted.coding.channels &&
             (either_way || other.transposed == wanted.transposed);
    });
    if (packing == packings.end()) packing = packings.insert(packing, wanted);
    Replace(kWeights, EncodeMatrix(builder_, product_.input(kWeights), matrix, *packing));
  }

  void EncodeFilterAt(size_t port, std::optional<int64_t> groups, int64_t depth) {
    Value* filter = product_.input(port);
    if (filter == nullptr || !IsConstant(*filter)) return;
    Choice choice = Choose(filter, depth);
    if (choice.coding.axis.value_or(0) != 0) {
      if (MayDecodeInEachRun(*filter)) return;
      choice = Widened(filter);
    }
    Replace(port,
            EncodeFilter(builder_, filter, choice.codes, groups, choice.encoding, choice.coding));
  }

  void Replace(size_t port, Value* encoded) { builder_.graph().SetInput(product_, port, encoded); }

  LazyBuilder& builder_;
  PackedMatrices& packed_;
  Node& product_;
};

}  // namespace

bool MayTakeWinograd(const Node& conv) {
  const Dims& filter = conv.input(kWeights)->dims();
  if (filter.size() != 4) return false;
  const int64_t channels = filter[1].constant().value_or(0);
  const auto axes = WindowGeometry(conv);
  return channels >= rt2::kPanelWidth && channels % 2 == 0 &&
         std::ranges::all_of(axes, [&](const WindowAxis& axis) {
           return axis.kernel == 3 && axis.stride == 1 && axis.dilation == axes[0].dilation;
         });
}

void EncodeProductWeights(LazyBuilder& builder, PackedMatrices& packed) {
  for (const char* type : {"FusedMatMul", "BatchMatMulV2", "FusedConv", "FusedConvWithMeans",
                           "Conv", "QuantizedMatMul", "QuantizedConv"}) {
    VisitEach(builder.graph().Nodes(type), [&](Node& product) {
      ProductWeights weights(builder, packed, product);
      if (IsQuantized(product)) return weights.EncodeQuantized();
      if (product.output()->dtype() != DataType::kFloat || IsConstant(*product.output())) return;
      if (product.FindAttr("group") != nullptr) return weights.EncodeConv();
      if (IsConstant(*product.input(kWeights))) weights.EncodeMatMul();
    });
  }
}

}  // namespace ge
