#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <utility>

#include "compiler/ir/text_form.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/pass_runner.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kSum = "graph(a: float32[4], b: float32[4]) { y = Add(a, b) return y }";
constexpr const char* kOneInput = "graph(a: float32[*]) { y = Neg(a) return y }";

class DecomposeSum final : public DecomposePass {
 public:
  explicit DecomposeSum(std::string text) : DecomposePass({"Add"}), text_(std::move(text)) {}
  std::shared_ptr<const Graph> Replacement(Node& /*node*/, PassContext& /*context*/) override {
    return ParseGraph(text_);
  }

 private:
  std::string text_;
};

class FuseSum final : public PatternFusionPass {
 public:
  explicit FuseSum(std::string text) : text_(std::move(text)) {}
  std::vector<Pattern> Patterns() override { return {ParsePattern(kSum)}; }
  std::shared_ptr<const Graph> Replacement(const Match& /*match*/,
                                           PassContext& /*context*/) override {
    return ParseGraph(text_);
  }

 private:
  std::string text_;
};

// The op that gives the result, and its first operand.
template <class Pass>
std::string Rewrite(const char* model, const char* replacement) {
  const std::unique_ptr<Graph> graph = ParseGraph(model);
  Verify(*graph);
  InferGraph(*graph);
  Pass pass(replacement);
  PassContext context(*graph, "Sum");
  RunPassAlone(pass, context);
  const Node& last = graph->outputs()[0]->producer();
  return last.type() + " " + last.input(0)->producer().name();
}

template <class Pass>
class ReplacementInputsTest : public testing::Test {};
using Passes = testing::Types<DecomposeSum, FuseSum>;
TYPED_TEST_SUITE(ReplacementInputsTest, Passes);

TYPED_TEST(ReplacementInputsTest, FewerOrMoreAreRefused) {
  EXPECT_THAT([] { Rewrite<TypeParam>(kSum, kOneInput); },
              ThrowsMessage<rt2::Error>(HasSubstr("has 1 input, but what it replaces has 2")));
  const char* three = "graph(a: float32[*], b: float32[*], c: float32[*]) { y = Neg(a) return y }";
  EXPECT_THAT([&] { Rewrite<TypeParam>(kSum, three); },
              ThrowsMessage<rt2::Error>(HasSubstr("has 3 inputs, but what it replaces has 2")));
}

TYPED_TEST(ReplacementInputsTest, OneMayStayUnused) {
  const char* second = "graph(a: float32[*], b: float32[*]) { y = Neg(b) return y }";
  EXPECT_EQ(Rewrite<TypeParam>(kSum, second), "Neg b");
}

TYPED_TEST(ReplacementInputsTest, ATensorThatFeedsTwoPortsMayCountOnce) {
  const char* twice = "graph(x: float32[4]) { y = Add(x, x) return y }";
  EXPECT_EQ(Rewrite<TypeParam>(twice, kOneInput), "Neg x");
}

}  // namespace
}  // namespace ge
