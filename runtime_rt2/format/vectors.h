// A plan may leave out any vector that is empty.
#pragma once

#include <flatbuffers/flatbuffers.h>

namespace rt2 {

template <class T>
const flatbuffers::Vector<T>& OrEmpty(const flatbuffers::Vector<T>* items) {
  alignas(8) static constexpr flatbuffers::uoffset_t kZeroLength[2] = {};
  return items != nullptr ? *items : *reinterpret_cast<const flatbuffers::Vector<T>*>(kZeroLength);
}

}  // namespace rt2
