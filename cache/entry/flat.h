// Reading and finishing FlatBuffers that live in strings.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <string>

#include "runtime_rt2/base/error.h"

namespace cache {

// It takes a whole string, not a view, because the tables must be aligned.
template <class Table>
const Table& VerifiedRoot(const std::string& bytes) {
  const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
  if (bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
      flatbuffers::Verifier(start, bytes.size()).VerifyBuffer<Table>(nullptr)) {
    return *flatbuffers::GetRoot<Table>(start);
  }
  throw rt2::Error(rt2::Code::kIo, "an entry is malformed");
}

template <class Table>
std::string Finished(flatbuffers::FlatBufferBuilder& builder, flatbuffers::Offset<Table> root) {
  builder.Finish(root);
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

}  // namespace cache
