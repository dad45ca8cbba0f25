#include "runtime_rt2/executor/session_state.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/executor/byte_range.h"
#include "runtime_rt2/format/require.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {
namespace {

std::string_view NameOf(const fb::State& state) { return state.input()->name()->string_view(); }

int64_t SizeAtStart(const fb::StartSize& start, std::span<const TensorView> inputs) {
  return start.input() < 0 ? start.size() : inputs[start.input()].dims[start.axis()];
}

}  // namespace

int64_t SessionState::Entry::BytesAt(std::span<const int64_t> shape) const {
  return ByteCount(static_cast<DataType>(source->input()->dtype()), shape);
}

SessionState::SessionState(const fb::Plan& plan, const Signature& signature, Device& device)
    : signature_(signature), device_(device) {
  for (const fb::State* state : OrEmpty(plan.states())) entries_.push_back({state});
}

int64_t SessionState::length() const {
  int64_t longest = 0;
  for (const Entry& entry : entries_) {
    if (entry.source->rewind() == fb::Rewind::Truncate) longest = std::max(longest, entry.length());
  }
  return longest;
}

void SessionState::Rewind(int64_t length) {
  const int64_t now = this->length();
  if (length == now && length > 0) return;
  for (const Entry& entry : entries_) {
    const fb::Rewind kind = entry.source->rewind();
    if (length > 0 && kind == fb::Rewind::Refuse) {
      throw Error(Code::kInvalidArgument,
                  "cannot rewind to {}: state '{}' keeps no history, since the model does not only "
                  "append to it; reset the session, and run the earlier inputs again",
                  length, NameOf(*entry.source));
    }
    if (length > 0 && kind == fb::Rewind::Truncate && entry.length() != now) {
      throw Error(
          Code::kInvalidArgument,
          "cannot rewind to {}: state '{}' has the length {}, and another has {}; reset the "
          "session, and run the earlier inputs again",
          length, NameOf(*entry.source), entry.length(), now);
    }
  }
  if (length < 0 || length > now) {
    throw Error(Code::kInvalidArgument,
                "cannot rewind to {}: give a length from 0 to the session's, which is {}", length,
                now);
  }
  for (Entry& entry : entries_) {
    if (entry.source->rewind() == fb::Rewind::Keep) continue;
    if (length > 0) entry.dims[entry.source->axis()] = length;
    entry.is_set = length > 0;
  }
}

void SessionState::Reset() {
  for (Entry& entry : entries_) entry = {entry.source};
}

// The model would refuse this too, but in terms of some node's operands.
void SessionState::CheckBatch(const Entry& entry, std::span<const TensorView> inputs) const {
  if (entry.source->rewind() != fb::Rewind::Truncate) return;
  for (uint32_t axis = 0; axis < entry.dims.size(); ++axis) {
    const fb::StartSize& start = *entry.source->start()->Get(axis);
    if (start.input() < 0 || SizeAtStart(start, inputs) == entry.dims[axis]) continue;
    throw Error(Code::kInvalidInput,
                "axis {} of input '{}' is {}, but it was {} when the state '{}' began; reset the "
                "session, or open another",
                start.axis(), signature_.inputs()[start.input()].name, SizeAtStart(start, inputs),
                entry.dims[axis], NameOf(*entry.source));
  }
}

void SessionState::BeginRun(std::span<const TensorView> inputs, RunMemory& memory, Stream& stream) {
  RollBack();  // In the child of a fork, another thread's run may have been cut short.
  for (size_t state = 0; state < entries_.size(); ++state) {
    Entry& entry = entries_[state];
    if (entry.is_set) {
      CheckBatch(entry, inputs);
    } else {
      entry.dims.clear();
      for (const fb::StartSize* start : OrEmpty(entry.source->start()))
        entry.dims.push_back(SizeAtStart(*start, inputs));
      signature_.CheckState(state, entry.dims);
    }
    const int64_t bytes = entry.BytesAt(entry.dims);
    memory.Charge(bytes);
    if (!entry.is_set && bytes > 0) {
      entry.memory.Reserve(device_, stream, bytes, 0);
      device_.Fill(entry.memory.address(), 0, bytes);
    }
    memory.BindState(state, entry.memory.address(), bytes);
  }
}

void SessionState::Replace(size_t state, std::span<const int64_t> dims, RunMemory& memory,
                           Stream& stream) {
  Entry& entry = entries_[state];
  Require(entry.update == Update::kNone, "one update of a state that is replaced");
  signature_.CheckState(state, dims);
  const int64_t bytes = entry.BytesAt(dims);
  memory.Charge(bytes);
  entry.next_memory.Reserve(device_, stream, bytes, 0);
  entry.next_dims.assign(dims.begin(), dims.end());
  entry.update = Update::kReplaced;
  memory.BindNextState(state, entry.next_memory.address(), bytes);
}

void SessionState::Grow(size_t state, std::span<const int64_t> dims, RunMemory& memory,
                        Stream& stream) {
  Entry& entry = entries_[state];
  Require(entry.update != Update::kReplaced, "one update of a state that is replaced");
  signature_.CheckState(state, dims);
  if (entry.update == Update::kNone) entry.next_dims = entry.dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Require(axis == entry.source->axis() ? dims[axis] >= entry.next_dims[axis]
                                         : dims[axis] == entry.next_dims[axis],
            "states that grow only along their axis");
  }
  const int64_t before = entry.BytesAt(entry.next_dims);
  const int64_t bytes = entry.BytesAt(dims);
  memory.Charge(bytes - before);
  entry.memory.Reserve(device_, stream, bytes, before);
  entry.next_dims.assign(dims.begin(), dims.end());
  entry.update = Update::kInPlace;
  memory.BindState(state, entry.memory.address(), bytes);
}

void SessionState::SaveRows(size_t state, std::vector<int64_t> places, RunMemory& memory,
                            Stream& stream) {
  Entry& entry = entries_[state];
  Require(entry.update == Update::kInPlace && !entry.dims.empty(),
          "overwritten places only in a state that is updated in place");
  for (int64_t& place : places) {
    if (place < 0) place += entry.next_dims[entry.source->axis()];
  }
  // A place out of range fails the step that uses it.
  const int64_t rows = entry.length();
  std::erase_if(places, [&](int64_t place) { return place < 0 || place >= rows; });
  if (places.empty()) return;
  std::ranges::sort(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  const int64_t row_bytes = entry.BytesAt(entry.dims) / rows;
  if (row_bytes == 0) return;
  memory.Charge(row_bytes * std::ssize(places));
  stream.Wait();
  for (const int64_t place : places) {
    SavedRow row = {place * row_bytes, std::vector<std::byte>(row_bytes)};
    device_.Copy(row.contents.data(), entry.memory.address() + row.offset, row_bytes);
    entry.saved.push_back(std::move(row));
  }
}

void SessionState::Commit() {
  for (Entry& entry : entries_) {
    const Update update = std::exchange(entry.update, Update::kNone);
    if (update == Update::kNone) continue;
    if (update == Update::kReplaced) std::swap(entry.memory, entry.next_memory);
    std::swap(entry.dims, entry.next_dims);
    entry.is_set = true;
    entry.saved.clear();
  }
}

void SessionState::RollBack() {
  for (Entry& entry : entries_) {
    entry.update = Update::kNone;
    if (!entry.saved.empty()) device_.Wait();
    for (; !entry.saved.empty(); entry.saved.pop_back()) {
      const auto& [offset, contents] = entry.saved.back();
      device_.Copy(entry.memory.address() + offset, contents.data(), contents.size());
    }
  }
}

}  // namespace rt2
