// Assembles the runtime's plan (runtime_rt2/format/plan.fbs) in running order. It starts a new
// segment wherever the order of a segment's fields would not do.
#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/lowering/plan/integer_program.h"
#include "compiler/lowering/plan/memory_plan.h"
#include "compiler/lowering/plan/view.h"
#include "runtime_rt2/format/plan_generated.h"

namespace ge {

namespace fb = rt2::fb;

struct StepSpec {
  fb::Op type;
  flatbuffers::Offset<void> op;
  std::span<const View> inputs;
  std::span<const View> outputs;
  std::span<const Expr> arguments;
  std::vector<std::string> nodes;
  fb::Precision precision = fb::Precision::Origin;
};

// The fields of a plan that say how it is called.
struct PlanInterface {
  std::vector<flatbuffers::Offset<fb::Input>> inputs;
  std::vector<flatbuffers::Offset<fb::Output>> outputs;
  std::vector<flatbuffers::Offset<fb::State>> states;
  flatbuffers::Offset<fb::Gears> gears;
  std::vector<flatbuffers::Offset<fb::Property>> properties;
  flatbuffers::Offset<fb::Metadata> metadata;
  flatbuffers::Offset<fb::Defaults> defaults;
};

class PlanBuilder {
 public:
  using Body = std::function<void()>;

  PlanBuilder();

  flatbuffers::FlatBufferBuilder& tables() { return tables_; }
  IntegerProgram& integers() { return integers_; }
  MemoryPlan& memory() { return memory_; }
  size_t step_count() const { return step_count_; }
  // Not after a check that always fails, in its block. The sizes there need not make sense.
  bool reachable() const { return reachable_; }

  // Integer work takes effect before all the steps of the current segment.
  Register Compute(Expr expr) { return integers_.Compute(expr, current().program); }
  Register Apply(fb::IntegerOp op, Register a, Register b);
  void Move(Register to, Register from);
  void AddCheck(const Check& check) {
    reachable_ = reachable_ && check.condition != 0;
    AddCheck(Compute(check.condition), check.texts, check.values);
  }
  void AddCheck(Register condition, const std::vector<std::string>& texts, const Dims& values = {});
  void Reserve(BufferId variable, Expr bytes, bool keep = false);
  // Sizes an output of the model.
  View Result(uint32_t output, DataType dtype, const Dims& dims);
  // A state as it lies, with `axis` outermost.
  View StateView(uint32_t state, DataType dtype, const Dims& dims, size_t axis);
  // Memory in that layout, for what is to replace it.
  View ReplaceState(uint32_t state, DataType dtype, const Dims& dims, size_t axis);
  // Lets the steps from here on append to it up to `dims`, and change the places along its axis
  // that the dense vector `overwritten` holds.
  void UpdateStateInPlace(uint32_t state, const Dims& dims, const View& overwritten = {});

  void AddStep(const StepSpec& step);
  // Stores a weight even if no step reads it, and returns its row.
  uint32_t StoreWeight(WeightSpec spec);

  // Starts a segment, which first loads these views of rank 0 and then makes the swaps.
  std::vector<Register> StartSegment(std::span<const View> elements = {},
                                     std::span<const std::pair<BufferId, BufferId>> swaps = {});
  void AddIf(Register condition, const Body& then_body, const Body& else_body);
  void AddLoop(Register condition, const Body& body);

  flatbuffers::DetachedBuffer Finish(const PlanInterface& interface);

 private:
  using Registers = flatbuffers::Offset<flatbuffers::Vector<Register>>;

  // A view whose buffer has no place yet.
  struct UnplacedView {
    BufferId buffer = 0;
    DataType dtype = DataType::kUndefined;
    Register offset = 0;
    Registers dims;
    Registers strides;
    rt2::Encoding encoding = rt2::Encoding::kPlain;
  };
  struct Step {
    fb::Op type;
    flatbuffers::Offset<void> op;
    std::vector<UnplacedView> inputs;
    std::vector<UnplacedView> outputs;
    Registers arguments;
    flatbuffers::Offset<flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>> nodes;
    fb::Precision precision;
  };
  struct StateUpdate {
    uint32_t state;
    Registers dims;
    bool in_place;
    std::optional<UnplacedView> overwritten;
  };
  struct Segment {
    std::vector<std::pair<UnplacedView, Register>> reads;
    std::vector<std::pair<BufferId, BufferId>> swaps;
    Instructions program;
    std::vector<std::tuple<BufferId, Register, bool>> variable_reserves;
    std::vector<fb::Reserve> reserves;
    std::vector<flatbuffers::Offset<fb::Result>> results;
    std::vector<StateUpdate> updates;
    std::deque<Step> steps;
    fb::Control control_type = fb::Control::NONE;
    flatbuffers::Offset<void> control;

    bool empty() const;
    bool Writes(BufferId buffer) const;
  };

  Segment& current() { return segments_.back(); }
  void Touch(BufferId buffer);
  Registers ComputeAll(std::span<const Expr> exprs);
  UnplacedView Describe(const View& view);
  std::vector<UnplacedView> Use(std::span<const View> views);
  void AllowInPlace(const StepSpec& step);
  uint32_t AddBlock(const Body& body);

  flatbuffers::Offset<fb::View> Write(const UnplacedView& operand);
  flatbuffers::Offset<fb::Step> Write(const Step& step);
  flatbuffers::Offset<fb::Segment> Write(Segment& segment);
  std::vector<flatbuffers::Offset<fb::Weight>> WriteWeightTable();

  flatbuffers::FlatBufferBuilder tables_;
  IntegerProgram integers_;
  MemoryPlan memory_{integers_};
  std::deque<Segment> segments_;             // Of all blocks. The last is the current one.
  std::vector<std::vector<size_t>> blocks_;  // Their segments.
  uint32_t block_ = 0;
  int depth_ = 0;
  bool reachable_ = true;
  size_t step_count_ = 0;
  std::vector<flatbuffers::Offset<fb::Check>> checks_;
  // Most lists and views occur many times, and are written once.
  std::map<std::vector<Register>, Registers> lists_;
  using ViewKey = std::array<uint32_t, 9>;
  struct ViewHash {
    size_t operator()(const ViewKey& key) const;
  };
  tsl::robin_map<ViewKey, flatbuffers::Offset<fb::View>, ViewHash> views_;
};

}  // namespace ge
