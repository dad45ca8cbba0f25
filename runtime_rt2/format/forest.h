// The nodes of a Forest step, as the compiler writes them and a device reads them.
//
// A number is compared by its key. Keys lie on a circle, in the order of their numbers, with that
// of NaN between the greatest and the least. So one test, whether a key lies in an arc, serves each
// kind of comparison with either way for a missing value, and a walk needs no jump.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace rt2 {

namespace fb {
struct Plan;
}

template <class Float>
using ForestKey = std::conditional_t<sizeof(Float) == sizeof(uint32_t), uint32_t, uint64_t>;

// NaN has the key 0, and both zeros have the same.
template <class Float>
ForestKey<Float> KeyOf(Float number) {
  using Key = ForestKey<Float>;
  constexpr Key kSign = Key{1} << ((8 * sizeof(Key)) - 1);
  const auto bits = std::bit_cast<Key>(number);
  const Key key = bits < kSign ? bits + kSign : -bits;
  return std::isnan(number) ? 0 : key;
}

// A branch leads to the node `next + 1` if the feature's key is one of the `length` from `start`
// on, and else to `next`. Both come after it in its tree, and several branches may share them. A
// leaf has the length 0 and is its own `next`, so a walk stays there. Its votes begin at `start`.
template <class Key>
struct ForestNode {
  Key feature;
  Key start;
  Key length;
  Key next;

  bool is_leaf() const { return length == 0; }
  Key Follow(const Key* keys) const { return next + (keys[feature] - start < length ? 1 : 0); }
};

// Throws Error(kCorruptModel) unless each walk of each Forest step ends at a leaf within its tree's
// depth, and all that it reads and writes lies within the sizes that the step states.
void VerifyForests(const fb::Plan& plan, std::span<const std::byte> weights);

}  // namespace rt2
