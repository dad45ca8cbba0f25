// Reads ONNX models, and takes those that it accepts through the whole compiler.
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "compiler/driver/compile.h"
#include "runtime_rt2/base/error.h"
#include "tests/fuzz/protobuf_mutator.h"

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  const std::string model =
      fuzz::ProtobufMutator(seed).Mutate({reinterpret_cast<char*>(data), size});
  return model.copy(reinterpret_cast<char*>(data), most);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto import = [&] { return ge::ImportOnnxBytes(std::as_bytes(std::span(data, size))); };
  try {
    ge::CompileToMemory(ge::GraphMaker(import), {});
  } catch (const rt2::Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}
