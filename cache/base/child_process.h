// Work that may crash, trample the heap or never return runs in a fork.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace cache {

// The number is not negative, and the message no longer than kLargestPiece.
using Channel = std::function<void(int64_t number, std::string_view message)>;

// What `body` sends is passed to `receive`, and its errors are thrown again here. A child that dies
// is a plain Error, never Damaged: it may have been killed for want of memory.
//
// With `milliseconds_left`, which throws to give up, the child is not waited for past that time. It
// then keeps none of our descriptors either, as even a killed process can stay stuck in the kernel.
void InChildProcess(const std::function<void(const Channel& send)>& body,
                    const Channel& receive = nullptr,
                    const std::function<int()>& milliseconds_left = nullptr);

}  // namespace cache
