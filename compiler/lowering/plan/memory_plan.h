// The buffers that views name, and where each lies in a run's memory.
//
// A temporary that is used within one segment lies in the arena, which every segment lays out anew.
// One that outlives its segment takes a work buffer for all the segments that it spans.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/name_map.h"
#include "compiler/lowering/plan/integer_program.h"
#include "compiler/lowering/plan/view.h"
#include "compiler/lowering/plan/weights.h"

namespace ge {

// Steps and segments are numbered in the order in which they are added, nested blocks included.
struct Moment {
  size_t segment = 0;
  size_t step = 0;
};

struct Location {
  uint32_t buffer = 0;  // Of the plan.
  Register base = 0;
  rt2::fb::Precision storage = rt2::fb::Precision::Origin;
  bool rounded = false;
};

class MemoryPlan {
 public:
  explicit MemoryPlan(IntegerProgram& integers) : integers_(integers) {}

  // An input, output or state.
  BufferId External(rt2::fb::BufferKind kind, uint32_t index);
  BufferId Weight(WeightSpec spec);
  BufferId Temporary(Expr bytes);
  // A work buffer whose size is set by Reserve and Swap.
  BufferId Variable();

  // `code` is the program of the current segment. A buffer takes no room unless it is touched.
  void Touch(BufferId id, Moment now, Instructions& code);
  // `output` is about to be touched for the first time, and may take the place of one of `inputs`
  // that is never touched again.
  void AllowInPlace(BufferId output, std::vector<BufferId> inputs);
  // What a loop's body takes from outside must last until the loop ends.
  void EnterLoop(size_t first_segment) { loops_.push_back({first_segment, {}}); }
  void LeaveLoop(size_t last_segment);

  // A temporary has 16-bit storage if that was asked for it, and no other was.
  void AskStorage(BufferId id, rt2::fb::Precision storage);
  // Asks for a copy what has been asked for its source.
  void StoreAlike(BufferId source, BufferId copy) {
    buffers_[copy].storage = buffers_[source].storage;
  }
  // A temporary may be kept as rounded rows if all its views give one length for them. A view that
  // needs floats gives 0.
  void AskRoundedRows(BufferId id, int64_t columns);

  // Each segment's program gains the arithmetic for its arena, and `reserve` is called for the
  // buffers that it must size. Afterwards `buffers` and `Locate` are valid.
  using Reserver = std::function<void(size_t segment, uint32_t buffer, Register bytes)>;
  void Assign(std::span<Instructions* const> programs, const Reserver& reserve);
  const std::vector<rt2::fb::Buffer>& buffers() const { return plan_buffers_; }
  Location Locate(BufferId id) const { return buffers_[id].location; }

  WeightSection& weights() { return weights_; }

 private:
  enum class Kind : uint8_t { kExternal, kWeight, kTemporary, kVariable };

  struct Buffer {
    Kind kind;
    Location location;
    Expr bytes;
    Register size = 0;  // `bytes`, rounded up, as of the first touch.
    std::optional<Moment> first;
    Moment last;
    std::vector<BufferId> may_overwrite;
    std::optional<rt2::fb::Precision> storage;  // What has been asked for.
    std::optional<int64_t> rounded_columns;
  };

  struct OpenLoop {
    size_t first_segment;
    std::vector<BufferId> from_outside;
  };

  BufferId Add(Buffer buffer);
  uint32_t NewPlanBuffer(rt2::fb::BufferKind kind, uint32_t index = 0);
  void FirstTouch(BufferId id, Instructions& code);
  Register LayOutArena(std::span<const BufferId> ids, uint32_t arena, Instructions& code);
  void AssignWorkBuffers(std::span<const BufferId> ids, const Reserver& reserve);

  IntegerProgram& integers_;
  std::deque<Buffer> buffers_;
  std::vector<BufferId> touched_;  // Temporaries and variables, by their first touch.
  std::vector<OpenLoop> loops_;
  std::map<std::pair<rt2::fb::BufferKind, uint32_t>, BufferId> externals_;
  std::deque<std::string> weight_keys_;
  NameMap<BufferId> weights_by_key_;
  std::unordered_map<BufferId, WeightSpec> unplaced_weights_;
  WeightSection weights_;
  std::vector<rt2::fb::Buffer> plan_buffers_;
};

}  // namespace ge
