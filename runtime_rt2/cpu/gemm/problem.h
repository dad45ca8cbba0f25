// What a GEMM multiplies, and how a block of each operand reaches a micro-kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "runtime_rt2/contracts/operand.h"
#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/cpu/gemm/im2col.h"
#include "runtime_rt2/cpu/gemm/micro_kernel.h"

namespace rt2 {

// What changes from run to run.
struct GemmData {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  const BlockScaling* b_scaling = nullptr;  // If b is block-quantised.
  // Absent, or a row for each image, by which its pixels are multiplied first.
  ConstRows a_gate;
  Epilogue epilogue;
};

// The layout of the left operand.
class GemmActivations {
 public:
  GemmActivations() = default;
  // [batch..., rows, depth], of any strides.
  static GemmActivations OfMatrices(const Operand& a);
  // One matrix, whose rows are those of the operand.
  static GemmActivations OfRows(const Operand& a);
  // The patches under the window, with a matrix for each group of channels.
  static GemmActivations OfImage(DataType dtype, const Window& window, int64_t groups);
  // The same, of an image that is kept as rounded rows. window() then counts their words.
  static GemmActivations OfRoundedImage(Window window, int64_t groups);

  // Whether they are rounded rows already. Blocks then begin at multiples of kBlockDepth.
  bool rounded() const { return rounded_; }
  // Absent unless they are an image's. Its channels are those of one group.
  const std::optional<Window>& window() const { return window_; }
  ImageGroup Group(const GemmData& data, int64_t group) const;

  // Whether the matrices exist in memory, with contiguous rows.
  bool lie_in_rows() const { return !needs_im2col_ && strides_.has_contiguous_rows(); }
  // The block where it lies, if it does and `may_stay`. Otherwise it is built in `space`.
  ConstAnyRows Block(const GemmData& data, int64_t batch, Range rows, Range depth, bool may_stay,
                     AnyRows space) const;

 private:
  void ApplyGate(ConstRows gate, ConstRows block, Range rows, Range depth, Rows to) const;

  StridedMatrix strides_;  // With no address.
  Operand matrices_;       // If there may be several.
  std::optional<Window> window_;
  bool needs_im2col_ = false;
  bool rounded_ = false;
  int64_t rounded_rows_ = 0;  // Of each matrix, unless they are an image's.
};

// The layout of the right operand: encoded panels, or plain [batch..., depth, columns].
class GemmWeights {
 public:
  GemmWeights() = default;
  // With `transposed`, b is panels [columns, depth].
  explicit GemmWeights(const Operand& b, bool transposed = false);

  // Whether they lie in the panels of this product. Otherwise each block is packed.
  bool in_panels() const { return operand_.encoding != Encoding::kPlain && !transposed_; }
  // That of the panels, once there are any.
  Encoding encoding() const { return in_panels() ? operand_.encoding : Encoding::kPanels; }
  int64_t bytes() const { return bytes_; }

  // These are for weights in panels. `row` is a multiple of kDepthUnit, or of Winograd's
  // input_unit.
  static constexpr int64_t kDepthUnit = 16;
  int64_t OffsetOfRow(int64_t row) const { return row * unit_bytes_ / kDepthUnit; }
  AnyPanels PanelsAt(const std::byte* data, int64_t batch, int64_t row, int64_t column) const {
    return AnyPanels(data + batch * batch_panels_ * panel_bytes_, panel_bytes_)
        .At(OffsetOfRow(row), column);
  }
  AnyPanels TrailerAt(const std::byte* data, int64_t batch, int64_t column) const {
    return AnyPanels(data + trailer_offset_ + batch * batch_panels_ * trailer_bytes_,
                     trailer_bytes_)
        .At(0, column);
  }

  // Whether Fetch needs space: four bytes for each weight of the block's panels.
  bool NeedsSpace(const MicroKernel& kernel) const {
    return !in_panels() || kernel.widen_weights != nullptr;
  }
  // Gives `block` the weights from that row and column on, as `kernel` reads them. Rows that are
  // multiplied on the way are taken off the block.
  void Fetch(const MicroKernel& kernel, const std::byte* data, int64_t batch, int64_t row,
             int64_t column, std::byte* space, GemmBlock& block) const;

  // For readers that take only float32 panels. A block of narrower ones is widened into `space`.
  bool widens() const { return widen_ != nullptr; }
  AnyPanels InFloat32(const std::byte* data, const MatrixBlock& block, std::byte* space) const;

 private:
  void Locate(const std::byte* data, int64_t batch, int64_t row, int64_t column,
              GemmBlock& block) const;
  void PackTransposed(const std::byte* data, Range depth, Range columns, AnyRows to) const;

  Operand operand_;
  bool transposed_ = false;
  decltype(MicroKernel::widen_weights) widen_ = nullptr;
  int64_t bytes_ = 0;
  int64_t batch_panels_ = 0;  // 0 if all batches share one matrix.
  int64_t panel_bytes_ = 0;
  int64_t unit_bytes_ = 0;
  int64_t trailer_offset_ = 0;
  int64_t trailer_bytes_ = 0;  // For each panel.
};

// The results of the batches lie one below the other, but those of an image's groups side by side.
struct GemmProblem {
  const MicroKernel* kernel = nullptr;
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  GemmActivations a;
  GemmWeights b;
  bool rounds_output = false;  // As the epilogue says.

  double multiply_adds() const { return 1.0 * batches * rows * depth * columns; }
  // Where some rows or columns of a batch lie in the output.
  Range OutputRows(int64_t batch, Range own) const {
    return Shifted(own, a.window() ? 0 : batch * rows);
  }
  Range OutputColumns(int64_t batch, Range own) const {
    return Shifted(own, a.window() ? batch * columns : 0);
  }

  static Range Shifted(Range range, int64_t by) { return {range.begin + by, range.end + by}; }
};

// The matrix of that number in an operand [batch..., rows, columns].
StridedMatrix MatrixOf(const Operand& operand, const std::byte* data, int64_t batch);

}  // namespace rt2
