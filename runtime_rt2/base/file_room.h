#pragma once

#include <cstdint>
#include <thread>

namespace rt2 {

// Makes writing a large new file quicker, and changes nothing else. The disk space is reserved in
// one piece, and while the file is written from its start, a thread takes the page cache for its
// second half. Taking fresh pages is most of the cost of a write, above all in a virtual machine,
// and the kernel lets only one thread write to a file at a time.
//
// The file must be open for reading too, and is to get exactly `bytes`. Destroying the result stops
// the thread.
[[nodiscard]] std::jthread MakeRoomInFile(int descriptor, uint64_t bytes);

}  // namespace rt2
