// The inputs that --samples names. They stay on disk, and are read whenever they are needed.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "cache/base/digest.h"
#include "compiler/ir/graph.h"
#include "runtime_rt2/base/error.h"

namespace ge {

// The files of each value of the flag: a folder, a file, a pattern, or a list of these.
std::vector<std::string> FindSampleFiles(std::span<const std::string> flags);

class Sample {
 public:
  explicit Sample(std::string path);

  const std::string& path() const { return path_; }
  const cache::Digest& digest() const { return digest_; }  // Of its arrays, however it is packed.

  std::vector<Tensor> InputsOf(const Graph& graph) const;
  // The error to throw when the model will not run on it.
  rt2::Error Refusal(const rt2::Error& cause) const;

 private:
  std::string path_;
  cache::Digest digest_;
};

// Each sample is in one of the two sets, and once.
struct Samples {
  // Throws if they are too few to judge by.
  explicit Samples(std::span<const std::string> files);

  // The held-out samples that are tried first. The rest never choose.
  std::span<const Sample> spares() const { return std::span(held_out).first(spare_count); }
  // They all join those that choose, at the end. To take only the worst would flatter the error on
  // the others.
  void UseSpares();

  std::vector<Sample> choosing;  // The choice is calibrated and made on these.
  std::vector<Sample> held_out;  // These only accept or reject it.
  size_t spare_count = 0;
};

}  // namespace ge
