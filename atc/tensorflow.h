// --framework=3: python/ge/_tensorflow.py turns the graph into ONNX, in a process of its own.
#pragma once

#include <string>

#include "cache/base/system.h"
#include "compiler/driver/options.h"

namespace atc {

class ConvertedGraph {
 public:
  // The ONNX model has the names that the flags use, so the options apply to it as they are.
  ConvertedGraph(const std::string& path, const ge::IoOptions& io);

  std::string onnx_path() const;  // Valid while this lives.

 private:
  cache::Descriptor onnx_;
};

}  // namespace atc
