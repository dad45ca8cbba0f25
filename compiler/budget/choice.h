// All that a search decides, as plain data. With the graph, it gives the model that was judged.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/report/compile_report.h"

namespace ge {

// x = (byte - zero) * scale
struct ByteRange {
  float scale = 1;
  uint8_t zero = 0;
};

// A QuantizeLinear and a DequantizeLinear between a value and some of its readers.
struct QuantizerPair {
  struct Reader {
    NodeId node;
    uint32_t port;
  };

  std::vector<Reader> readers;
  ByteRange range;
  // Where there are gains, it rounds x * gains + shifts, and its readers' weights and biases undo
  // that. Both have a number for each channel. An image has no shifts, which would move its
  // padding.
  std::vector<float> gains;
  std::vector<float> shifts;

  bool ScalesAnImage() const { return !gains.empty() && shifts.empty(); }
};

struct ByteProduct {
  NodeId node;
  std::vector<float> correction;  // Added to its bias.
};

struct BlockProduct {
  NodeId node;
  uint32_t bits;
};

struct Choice {
  std::set<std::string> int16_nodes;
  std::vector<QuantizerPair> pairs;  // Each rounds what those before it have left.
  std::vector<ByteProduct> products;
  std::vector<BlockProduct> block_products;
  bool integer_biases = false;
  bool used_spares = false;  // See Samples::UseSpares.
  BudgetOutcome outcome;
};

std::string Encode(const Choice& choice);
Choice DecodeChoice(const std::string& bytes);  // Throws Error(kIo).

}  // namespace ge
