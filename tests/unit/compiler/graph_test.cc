#include <gmock/gmock.h>

#include "compiler/ir/text_form.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using testing::HasSubstr;

template <class Action>
void ExpectError(Action action, const char* message) {
  EXPECT_THAT(action, testing::ThrowsMessage<rt2::Error>(HasSubstr(message)));
}

std::unique_ptr<Graph> Inferred(std::string_view text) {
  std::unique_ptr<Graph> graph = ParseGraph(text);
  Verify(*graph);
  InferGraph(*graph);
  return graph;
}

std::string OutputType(std::string_view text) {
  return ToString(Inferred(text)->outputs()[0]->type());
}

TEST(Inference, FollowsAChangeToAllThatItReaches) {
  const std::unique_ptr<Graph> graph = Inferred(R"(graph(x: float32[2,6]) {
  shape = Const(value=int64[2]{3, 4})
  r = Reshape(x, shape)
  y = Exp(r)
  z = Neg(x)
  return y, z
})");
  const Value& y = *graph->outputs()[0];
  const Value& z = *graph->outputs()[1];
  const Ints sizes = {12, 1};
  graph->SetAttr(*graph->Nodes("Const")[0], "value",
                 Tensor::FromInts(DataType::kInt64, {2}, sizes));
  EXPECT_TRUE(graph->IsInferred(z.producer().id()));
  InferGraph(*graph);
  EXPECT_EQ(ToString(y.type()), "float32[12,1]");

  graph->SetInput(z.producer(), 0, graph->outputs()[0]);
  InferGraph(*graph);
  EXPECT_EQ(ToString(z.type()), "float32[12,1]");
}

TEST(TextForm, PrintsWhatItParsed) {
  const std::string text = R"(graph model("in:0": float32[N,2], "graph": int64[?]) {
  w = Const(value=float32[2]{0.1, -inf})
  h = Mul("in:0", w) named "a \"quoted\"\x0aname"
  e = Exp(h, _note=[[1], [2, 3]], scale=2.0) after w
  c = Cast(e, dst_type=uint8)
  return c, h as "hidden"
}
)";
  EXPECT_EQ(ToText(*ParseGraph(text)), text);
  EXPECT_EQ(ToText(*ParseGraph(text)->Clone()), text);
  EXPECT_EQ(ToText(*ParseGraph(ToText(*Inferred(text), {.result_types = true}))), text);
}

TEST(TextForm, NamesThePlaceOfAnError) {
  ExpectError([] { ParseGraph("graph(x: float32[2]) {\n  y = Relu(z)\n  return y }"); },
              "line 2, column 12 of the graph's text: 'z' is not defined");
  ExpectError([] { ParseGraph("graph(x: float32[2]) { y = Sigmiod(x) return y }"); },
              "did you mean 'Sigmoid'");
  ExpectError([] { ParseGraph("graph(x: float32[2]) { y = Relu(x"); }, "found the end");
}

TEST(Verifier, NamesWhatIsBroken) {
  const auto graph = ParseGraph("graph(x: float32[2]) { a = Relu(x) b = Neg(a) return b }");
  Node& relu = *graph->Find(1);
  graph->SetInput(relu, 0, graph->outputs()[0]);
  ExpectError([&] { Verify(*graph); }, "cycle: 'a' -> 'b' -> 'a'");
  graph->RemoveNode(relu);
  ExpectError([&] { Verify(*graph); }, "node 'b' (Neg): its input 0 ('x') is not connected");
  ExpectError([&] { graph->SetInput(*graph->Find(2), 0, relu.output()); }, "has been removed");
  ExpectError([] { Verify(*ParseGraph("graph(x: float32[2]) { y = Cast(x) return y }")); },
              "needs the attribute 'dst_type'");
}

TEST(Inference, FollowsSizesThroughTensors) {
  EXPECT_EQ(OutputType(R"(graph(x: float32[N,4,6]) {
    shape = Shape(x, dtype=int64)
    batch = GatherV2(shape, int64[1]{0}, int32[]{0})
    target = ConcatD(batch, int64[2]{-1, 3}, concat_dim=0)
    y = Reshape(x, target)
    return y
  })"),
            "float32[x[0],8,3]");
}

TEST(Inference, ReadsWhatItCannotKnowAtRunTime) {
  const auto graph = Inferred("graph(x: float32[6], to: int64[2]) { y = Reshape(x, to) return y }");
  const Value& y = *graph->outputs()[0];
  ASSERT_EQ(y.producer().shape_info().reads.size(), 2);
  const Expr first = y.producer().shape_info().reads[0].symbol;
  EXPECT_EQ(Substitute(y.dims()[1], [&](Expr symbol) { return symbol == first ? 2 : -1; }),
            Expr(3));
}

TEST(Inference, TypesACompositeByItsExpansion) {
  EXPECT_EQ(OutputType(R"(graph(a: float32[5,3,2], b: float32[3]) {
    y = BatchMatMulV2(a, b, adj_x1=true)
    return y
  })"),
            "float32[5,2]");
}

TEST(Inference, RefusesWhatIsProvablyWrongAndChecksTheRest) {
  ExpectError(
      [] {
        Inferred("graph(a: float32[2,3], b: float32[4,5]) { y = BatchMatMulV2(a, b) return y }");
      },
      "node 'y' (BatchMatMulV2): x1 has 3 columns but x2 has 4 rows");
  const auto graph = Inferred("graph(a: float32[N], b: float32[N]) { y = Add(a, b) return y }");
  EXPECT_EQ(graph->outputs()[0]->producer().shape_info().checks.size(), 1);
}

}  // namespace
}  // namespace ge
