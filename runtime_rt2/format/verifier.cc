#include "runtime_rt2/format/verifier.h"

#include <algorithm>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/limits.h"
#include "runtime_rt2/format/require.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/format/weight_table.h"

namespace rt2 {
namespace {

using Registers = flatbuffers::Vector<uint32_t>;

void CheckType(uint8_t dtype) {
  Require(SizeOf(static_cast<DataType>(dtype)) != 0, "a known element type");
}

bool IsState(fb::BufferKind kind) {
  return kind == fb::BufferKind::State || kind == fb::BufferKind::NextState;
}

void CheckRank(size_t rank) {
  if (rank > kMaxRank) {
    throw Error(Code::kLimitExceeded, "a tensor has {} axes; the limit is {}", rank, kMaxRank);
  }
}

void CheckEncoding(uint8_t encoding, uint8_t dtype, size_t rank) {
  Require(encoding < Codecs().size(), "a known encoding");
  Require(Codecs()[encoding]->holds(static_cast<DataType>(dtype)),
          "a type that its encoding holds");
  Require(static_cast<Encoding>(encoding) == Encoding::kPlain || rank >= 2, "packed matrices");
}

void CheckWeights(const fb::Plan& plan, uint64_t section_bytes) {
  uint64_t end = 0;
  for (const fb::Weight* weight : OrEmpty(plan.weights())) {
    const auto& dims = OrEmpty(weight->dims());
    CheckRank(dims.size());
    CheckEncoding(weight->encoding(), weight->dtype(), dims.size());
    int64_t count = 1;
    for (const int64_t size : dims) {
      Require(size >= 0 && !__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) &&
                  count <= kMaxElements,
              "weights of a size within the limits");
    }
    Require(weight->offset() % kWeightAlignment == 0, "aligned weights");
    Require(weight->offset() >= end, "weights in rising order, which do not overlap");
    end = weight->offset() + WeightBytes(*weight);
    Require(weight->offset() <= section_bytes && end <= section_bytes, "weights within the file");
  }
}

class PlanChecker {
 public:
  explicit PlanChecker(const fb::Plan& plan)
      : plan_(plan), written_(plan.registers()->size()), visited_(plan.blocks()->size()) {}

  VerifiedPlan Check() {
    for (const fb::Input* input : OrEmpty(plan_.inputs())) CheckInput(*input);
    for (const fb::Output* output : OrEmpty(plan_.outputs())) CheckOutput(*output);
    if (plan_.defaults() != nullptr) CheckDefaults(*plan_.defaults());
    for (const fb::State* state : OrEmpty(plan_.states())) CheckState(*state);
    if (plan_.gears() != nullptr) CheckGears(*plan_.gears());
    for (const fb::Buffer* buffer : OrEmpty(plan_.buffers())) CheckBuffer(*buffer);
    for (const fb::Check* check : OrEmpty(plan_.checks())) CheckReads(check->values());
    CheckBlock(0, 0);
    for (const fb::View* view : packed_weights_) CheckPackedDims(*view);
    VerifiedPlan verified{&plan_, {}};
    for (uint32_t i = 0; i < written_.size(); ++i) {
      if (written_[i]) verified.variables.push_back(i);
    }
    return verified;
  }

 private:
  void CheckRead(uint32_t index) const { Require(index < written_.size(), "registers in range"); }

  void CheckReads(const Registers* registers) const {
    for (const uint32_t index : OrEmpty(registers)) CheckRead(index);
  }

  void CheckWrite(uint32_t index) {
    CheckRead(index);
    written_[index] = true;
  }

  void CheckInput(const fb::Input& input) {
    CheckType(input.dtype());
    CheckRank(OrEmpty(input.dims()).size());
    for (const fb::InputDim* dim : OrEmpty(input.dims())) {
      Require(dim->min() >= 0 && (dim->max() == -1 || dim->max() >= dim->min()),
              "a range of sizes");
      if (dim->min() != dim->max()) CheckWrite(dim->result());
    }
  }

  void CheckDefaults(const fb::Defaults& defaults) {
    CheckWrite(defaults.given());
    const auto& rows = OrEmpty(defaults.weights());
    Require(rows.size() <= OrEmpty(plan_.inputs()).size(), "an input for each default");
    for (const uint32_t row : rows) {
      Require(row < OrEmpty(plan_.weights()).size() &&
                  EncodingOf(*plan_.weights()->Get(row)) == Encoding::kPlain,
              "plain weights as defaults");
    }
  }

  // Those that every run is given.
  uint32_t RequiredInputCount() const {
    const fb::Defaults* defaults = plan_.defaults();
    return OrEmpty(plan_.inputs()).size() -
           (defaults != nullptr ? OrEmpty(defaults->weights()).size() : 0);
  }

  static void CheckOutput(const fb::Output& output) {
    CheckType(output.dtype());
    const size_t rank = OrEmpty(output.dims()).size();
    CheckRank(rank);
    const size_t names = OrEmpty(output.dim_names()).size();
    Require(names == 0 || names == rank, "a name for each axis of an output, or for none");
  }

  void CheckState(const fb::State& state) {
    CheckInput(*state.input());
    const size_t rank = OrEmpty(state.input()->dims()).size();
    Require(OrEmpty(state.start()).size() == rank, "a start for each axis of a state");
    Require(state.rewind() <= fb::Rewind::MAX, "a known way to rewind");
    Require(state.axis() < rank || (state.axis() == 0 && state.rewind() != fb::Rewind::Truncate),
            "an axis of the state");
    const auto& inputs = OrEmpty(plan_.inputs());
    for (const fb::StartSize* start : OrEmpty(state.start())) {
      Require(
          start->input() < 0 || (static_cast<uint32_t>(start->input()) < RequiredInputCount() &&
                                 start->axis() < OrEmpty(inputs[start->input()]->dims()).size()),
          "states that start with sizes of inputs");
    }
  }

  void CheckUpdate(const fb::StateUpdate& update) {
    Require(update.state() < OrEmpty(plan_.states()).size(), "states in range");
    CheckRank(OrEmpty(update.dims()).size());
    CheckReads(update.dims());
    if (const fb::View* places = update.overwritten()) {
      Require(static_cast<DataType>(places->dtype()) == DataType::kInt64 &&
                  OrEmpty(places->dims()).size() == 1,
              "a vector of overwritten places");
      CheckView(*places, false);
    }
  }

  void CheckGears(const fb::Gears& gears) const {
    const uint32_t width = gears.width();
    Require(gears.kind() <= fb::GearKind::MAX && width > 0 && gears.values()->size() > 0 &&
                gears.values()->size() % width == 0 &&
                (gears.kind() != fb::GearKind::Batch || width == 1) &&
                (gears.kind() != fb::GearKind::ImageSize || width == 2),
            "a table of gears");
    const auto& inputs = OrEmpty(plan_.inputs());
    for (const fb::GearSlot* slot : *gears.slots()) {
      Require(slot->input() < RequiredInputCount() && slot->column() < width &&
                  slot->axis() < OrEmpty(inputs[slot->input()]->dims()).size(),
              "gears on axes of inputs");
    }
  }

  void CheckBuffer(const fb::Buffer& buffer) const {
    Require(buffer.kind() <= fb::BufferKind::MAX, "a known kind of buffer");
    Require(
        buffer.kind() != fb::BufferKind::Input || buffer.index() < OrEmpty(plan_.inputs()).size(),
        "inputs in range");
    Require(
        buffer.kind() != fb::BufferKind::Output || buffer.index() < OrEmpty(plan_.outputs()).size(),
        "outputs in range");
    Require(buffer.kind() != fb::BufferKind::Weights ||
                buffer.index() < OrEmpty(plan_.weights()).size(),
            "weights in range");
    Require(!IsState(buffer.kind()) || buffer.index() < OrEmpty(plan_.states()).size(),
            "states in range");
  }

  fb::BufferKind KindOf(uint32_t buffer) const {
    Require(buffer < OrEmpty(plan_.buffers()).size(), "buffers in range");
    return plan_.buffers()->Get(buffer)->kind();
  }

  void CheckWorkBuffer(uint32_t buffer) const {
    Require(KindOf(buffer) == fb::BufferKind::Work, "only work buffers reserved and swapped");
  }

  void CheckView(const fb::View& view, bool written) {
    if (static_cast<DataType>(view.dtype()) == DataType::kUndefined) return;
    CheckType(view.dtype());
    const fb::BufferKind kind = KindOf(view.buffer());
    Require(!written || (kind != fb::BufferKind::Input && kind != fb::BufferKind::Weights),
            "no writes to inputs or weights");
    CheckRank(OrEmpty(view.dims()).size());
    Require(OrEmpty(view.dims()).size() == OrEmpty(view.strides()).size(),
            "a stride for each axis");
    CheckRead(view.base());
    CheckRead(view.offset());
    CheckReads(view.dims());
    CheckReads(view.strides());
    Require(!view.rounded() || kind == fb::BufferKind::Work, "rounded rows only in work memory");
    const fb::Weight* weight = WeightOf(plan_, view);
    Require(weight == nullptr || weight->encoding() == view.encoding(),
            "views in the encoding of their weight");
    if (EncodingOf(view) == Encoding::kPlain) return;
    CheckEncoding(view.encoding(), view.dtype(), OrEmpty(view.dims()).size());
    Require(weight != nullptr ? weight->dtype() == view.dtype() : kind == fb::BufferKind::Work,
            "packed views of a weight's own type, or of work memory");
    // A device may decode the other encodings on the host, where its work memory does not lie.
    Require(weight != nullptr || EncodingOf(view) == Encoding::kPanels,
            "no encoding but panels in work memory");
    if (weight != nullptr) packed_weights_.push_back(&view);
  }

  // Leading axes of size 1 may be added or left out. A size that is not constant can only be
  // bounded, which the executor does.
  void CheckPackedDims(const fb::View& view) const {
    const Registers& dims = *view.dims();
    const auto& stored = *WeightOf(plan_, view)->dims();
    for (uint32_t axis = 1; axis <= std::max(dims.size(), stored.size()); ++axis) {
      const bool exists = axis <= dims.size();
      if (exists && written_[dims[dims.size() - axis]]) continue;
      Require((exists ? plan_.registers()->Get(dims[dims.size() - axis]) : 1) ==
                  (axis <= stored.size() ? stored[stored.size() - axis] : 1),
              "packed views with the dims of their weight");
    }
  }

  void CheckInstruction(const fb::Instruction& instruction) {
    Require(instruction.op() <= fb::IntegerOp::MAX, "a known instruction");
    CheckRead(instruction.a());
    if (instruction.op() == fb::IntegerOp::Check) {
      Require(instruction.b() < OrEmpty(plan_.checks()).size(), "checks in range");
      return;
    }
    CheckRead(instruction.b());
    CheckRead(instruction.c());
    CheckWrite(instruction.result());
  }

  void CheckStep(const fb::Step& step) {
    Require(step.op_type() != fb::Op::NONE && step.op_type() <= fb::Op::MAX && step.op() != nullptr,
            "a known op in each step");
    for (const fb::View* view : OrEmpty(step.inputs())) CheckView(*view, false);
    for (const fb::View* view : OrEmpty(step.outputs())) CheckView(*view, true);
    CheckReads(step.arguments());
  }

  void CheckSegment(const fb::Segment& segment) {
    for (const fb::Read* read : OrEmpty(segment.reads())) {
      CheckType(read->element()->dtype());
      CheckView(*read->element(), false);
      Require(OrEmpty(read->element()->dims()).size() == 0, "reads of single elements");
      CheckWrite(read->result());
    }
    for (const fb::Swap* swap : OrEmpty(segment.swaps())) {
      CheckWorkBuffer(swap->first());
      CheckWorkBuffer(swap->second());
    }
    for (const fb::Instruction* instruction : OrEmpty(segment.program()))
      CheckInstruction(*instruction);
    for (const fb::Reserve* reserve : OrEmpty(segment.reserves())) {
      CheckWorkBuffer(reserve->buffer());
      CheckRead(reserve->bytes());
    }
    for (const fb::Result* result : OrEmpty(segment.results())) {
      Require(result->output() < OrEmpty(plan_.outputs()).size(), "outputs in range");
      CheckRank(OrEmpty(result->dims()).size());
      CheckReads(result->dims());
    }
    for (const fb::StateUpdate* update : OrEmpty(segment.updates())) CheckUpdate(*update);
    for (const fb::Step* step : OrEmpty(segment.steps())) CheckStep(*step);
  }

  void CheckBlock(uint32_t index, int depth) {
    Require(index < visited_.size() && !visited_[index], "blocks that form a tree");
    visited_[index] = true;
    if (depth > kMaxBlockNesting) {
      throw Error(Code::kLimitExceeded, "If and Loop are nested more than {} deep",
                  kMaxBlockNesting);
    }
    for (const fb::Segment* segment : OrEmpty(plan_.blocks()->Get(index)->segments())) {
      CheckSegment(*segment);
      if (const fb::If* branch = segment->control_as_If()) {
        CheckRead(branch->condition());
        CheckBlock(branch->then_block(), depth + 1);
        CheckBlock(branch->else_block(), depth + 1);
      } else if (const fb::Loop* loop = segment->control_as_Loop()) {
        CheckRead(loop->condition());
        CheckBlock(loop->body(), depth + 1);
      } else {
        Require(segment->control_type() == fb::Control::NONE, "a known kind of control");
      }
    }
  }

  const fb::Plan& plan_;
  std::vector<bool> written_;
  std::vector<bool> visited_;
  std::vector<const fb::View*> packed_weights_;
};

}  // namespace

const fb::Plan& VerifyFlatBuffer(std::span<const std::byte> bytes) {
  if (bytes.size() > kMaxPlanBytes) {
    throw Error(Code::kLimitExceeded, "the plan has {} bytes; the limit is {}", bytes.size(),
                kMaxPlanBytes);
  }
  // Tables may be shared, but not so often that a small file takes long to check.
  constexpr uint32_t kMaxDepth = 16;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                                 kMaxDepth, /*max_tables=*/bytes.size());
  Require(fb::VerifyPlanBuffer(verifier), "a well-formed FlatBuffer");
  return *fb::GetPlan(bytes.data());
}

VerifiedPlan VerifyPlan(std::span<const std::byte> bytes, uint64_t weight_bytes) {
  const fb::Plan& plan = VerifyFlatBuffer(bytes);
  CheckWeights(plan, weight_bytes);
  VerifiedPlan verified = PlanChecker(plan).Check();
  verified.bytes = bytes;
  return verified;
}

}  // namespace rt2
