#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"
#include "runtime_rt2/base/error.h"

namespace ge {

// One node as its shape rule or its expansion sees it. Every error that it raises names the node.
class OpCall {
 public:
  explicit OpCall(Node& node) : node_(node) {}
  OpCall(const OpCall&) = delete;
  OpCall& operator=(const OpCall&) = delete;
  virtual ~OpCall() = default;

  const Node& node() const { return node_; }
  template <class T>
  const T& attr(std::string_view key) const {
    return node_.attr<T>(key);
  }

  bool has(size_t port) const { return node_.input(port) != nullptr; }
  size_t input_count() const { return node_.inputs().size(); }
  Value* input(size_t port) const;  // Throws if it is absent.
  DataType dtype(size_t port) const { return input(port)->dtype(); }
  const Dims& dims(size_t port) const { return input(port)->dims(); }
  size_t rank(size_t port) const { return dims(port).size(); }

  // The contents of an integer input whose length is static. What is not known now becomes symbols
  // that are read from the tensor at run time, so one rule serves constants and inputs alike.
  virtual Dims ReadInts(size_t port) = 0;
  // These read what cannot wait until run time, such as axes. They may throw NotYetKnown.
  Ints ConstantInts(size_t port) const;
  int64_t ConstantInt(size_t port) const;

  // Counts a negative axis from the end, and checks the range. Axes also refuses repeats.
  size_t Axis(int64_t axis, size_t rank) const;
  std::vector<size_t> Axes(const Ints& axes, size_t rank) const;
  void RequireRank(size_t port, size_t rank) const;
  DataType SameType(size_t port, size_t other_port) const;

  // Fails now if `condition` is provably false, and otherwise has it checked at run time. Each {}
  // in `message` stands for one of `values`.
  void Require(Expr condition, std::string_view message, Dims values = {});
  // NumPy's broadcasting, with what it requires.
  Dims Broadcast(const Dims& a, const Dims& b);

  template <class... Args>
  [[noreturn]] void Fail(rt2::Code code, fmt::format_string<const Args&...> pattern,
                         const Args&... args) const {
    throw rt2::Error(code, "{}: {}", node_.Label(), rt2::Text<Args...>(pattern, args...));
  }

  // Adds a check whose message is ready made, as a custom op's is.
  virtual void AddCheck(Check check) = 0;

 protected:
  // The contents if they are known; else throws unless the input is integers of a static length.
  std::optional<Dims> KnownInts(size_t port) const;
  std::string InputName(size_t port) const;

  Node& node_;
};

}  // namespace ge
