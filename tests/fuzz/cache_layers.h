// What the cache's fuzzer and the writer of its seeds agree on.
#pragma once

#include <memory>
#include <string_view>

#include "cache/base/digest.h"
#include "compiler/ir/text_form.h"
#include "compiler/ops/inference.h"

namespace fuzz {

// An input's first letter. A mutation never gets past a digest or zstd, so each layer inside one
// is an input of its own, which the fuzzer wraps as anyone who can write to a cache could.
enum class Layer : char {
  kBundle = 'b',
  kRecord = 'r',
  kEntry = 'e',
  kPacked = 'p',
  kBody = 'm',  // The manifest and the answers.
  kDetails = 'd',
  kImports = 'i',
  kJournal = 'j',    // Of a pass on SampleGraph().
  kOpAnswers = 'q',  // A graph's text, registrations and answers, with zero bytes between them.
};

inline constexpr cache::Digest kKey;
inline constexpr const char* kAnchor = "scratch";

inline std::unique_ptr<ge::Graph> SampleGraph() {
  std::unique_ptr<ge::Graph> graph = ge::ParseGraph(R"(
    graph model(flag: bool[], x: float32[N,2]) {
      w = Const(value=float32[2]{0.5, -1})
      h = Mul(x, w)
      y = If(flag, h) graph (a: float32[*]) { b = Neg(a) return b } graph (a: float32[*]) { return a }
      z = Relu(y)
      return z, h
    })");
  ge::InferGraph(*graph);
  return graph;
}

}  // namespace fuzz
