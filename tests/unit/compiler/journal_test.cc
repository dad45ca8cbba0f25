#include <gmock/gmock.h>

#include <array>
#include <random>
#include <set>

#include "compiler/driver/pass_executor.h"
#include "compiler/ir/text_form.h"
#include "compiler/lowering/om_writer.h"
#include "compiler/passes/editing/node_order.h"
#include "compiler/passes/pass_record.h"
#include "compiler/passes/pass_runner.h"
#include "compiler/passes/replace.h"
#include "compiler/serial/encoder.h"
#include "compiler/serial/serial.h"
#include "compiler/verify/baseline.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace ge {
namespace {

using rt2::Text;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Random = std::mt19937;

constexpr int64_t kWidth = 20;  // Wide enough for a weight to be stored outside the journal.

Random Seeded(uint32_t seed) { return Random(seed); }

// Ids, types, shape info, names and values.
std::string Everything(const Graph& graph) {
  Encoder encoder(Encoder::Weights::kInside);
  const auto table = encoder.Add(graph);
  encoder.AddPool();
  return encoder.Finish(table);
}

std::unique_ptr<Graph> Inferred(std::unique_ptr<Graph> graph) {
  Verify(*graph);
  InferGraph(*graph);
  return graph;
}

Tensor RandomWeight(Random& random) {
  std::vector<double> values(kWidth);
  for (double& value : values) value = static_cast<double>(random() % 200) / 100 - 1;
  return Tensor::FromFloats(DataType::kFloat, {kWidth}, values);
}

// Inputs: two tensors and a flag. `weights` gives the values alone, so it does not affect
// structure.
std::unique_ptr<Graph> RandomGraph(Random& random, Random& weights, int size) {
  constexpr std::array<const char*, 4> kUnary = {"Neg", "Neg", "Relu", "Tanh"};
  constexpr std::array<const char*, 3> kBinary = {"Add", "Sub", "Mul"};
  auto graph = std::make_unique<Graph>("random");
  std::vector<Value*> values = {
      graph->AddInput("x", {DataType::kFloat, Dims{InputSize("x", 0), kWidth}}),
      graph->AddInput("y", {DataType::kFloat, Dims{InputSize("y", 0), kWidth}})};
  Value* flag = graph->AddInput("flag", {DataType::kBool, Dims{}});
  const auto recent = [&] {
    return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 3)];
  };
  for (int i = 0; i < size; ++i) {
    const auto roll = random() % 20;
    NodeSpec spec = {.type = roll < 9 ? kUnary.at(roll % 4) : kBinary.at(roll % 3),
                     .inputs = {recent()}};
    if (roll >= 9)
      spec.inputs.push_back(roll < 14 ? graph->AddConst(RandomWeight(weights)) : recent());
    if (roll == 19 && size > 8) {
      spec = {
          .type = "If", .inputs = {flag, spec.inputs[0], spec.inputs[1], flag}, .output_count = 1};
      for (int branch = 0; branch < 2; ++branch)
        spec.subgraphs.push_back(RandomGraph(random, weights, 8));
    }
    values.push_back(graph->AddNode(std::move(spec)).output());
  }
  graph->SetOutputs({values.back()});
  if (size > 8) graph->SetOutputs({values.back(), values[values.size() / 2]});
  return graph;
}

struct Rule {
  const char* pattern;
  const char* replacement;
};

constexpr std::array<Rule, 8> kRules = {{
    {"p = Neg(a) q = Neg(p) return q", "return a"},
    {"p = Relu(a) q = Relu(p) return q", "p = Relu(a) return p"},
    {"p = Sub(a, b) return p", "n = Neg(b) p = Add(a, n) return p"},
    {"n = Neg(b) p = Add(a, n) return p", "p = Sub(a, b) return p"},
    {"n = Neg(a) p = Mul(n, b) return p", "m = Mul(a, b) p = Neg(m) return p"},
    {"t = Tanh(a) p = Neg(t) return p", "n = Neg(a) p = Tanh(n) return p"},
    {"n = Neg(a) p = Tanh(n) return p, n",
     "t = Tanh(a) p = Neg(t) n = Mul(a, float32[]{-1}) return p, n"},
    {"p = Relu(a) return p", "p = Maximum(a, float32[]{0}) return p"},
}};

std::string AsGraph(const char* body) {
  return Text("graph(a: float32[*], b: float32[*]) {{ {} }}", body);
}

class RulePass final : public PatternFusionPass {
 public:
  explicit RulePass(Rule rule) : rule_(rule) {}
  std::vector<Pattern> Patterns() override { return {ParsePattern(AsGraph(rule_.pattern))}; }
  std::shared_ptr<const Graph> Replacement(const Match& /*match*/,
                                           PassContext& /*context*/) override {
    return ParseGraph(AsGraph(rule_.replacement));
  }

 private:
  Rule rule_;
};

// Makes every kind of edit, and takes some back.
class EditingPass final : public FusionBasePass {
 public:
  EditingPass(uint32_t seed, bool reads_weights) : random_(seed), reads_weights_(reads_weights) {}

  void Run(PassContext& context) override {
    for (Graph* graph : WithSubgraphs(context.graph())) {
      for (Node* node : graph->SortedNodes()) {
        if (node->inputs().size() == 2 && node->output_count() == 1) Edit(*node, context);
      }
      context.rewriter().SetAttr(*graph, "_edited", true);
    }
  }

 private:
  void Edit(Node& node, PassContext& context) {
    Rewriter& rewriter = context.rewriter();
    const size_t start = rewriter.journal().size();
    rewriter.SetAttr(node, "_note", std::vector<Ints>{{1}, {}, {2, 3}});
    rewriter.SetName(*node.output(), "edited");
    rewriter.AddControlEdge(node.input(0)->producer(), node);
    if (random_() % 3 == 0) {
      rewriter.AddCheck(node.graph(), {0, {"never"}, {}});
      rewriter.SetInput(node, 5, rewriter.AddOp(node.graph(), "Exp", {node.output()}));
      rewriter.RemoveNode(node.input(0)->producer());
      rewriter.RollBack(start);
    }
    const Tensor* weight = node.input(1)->constant();
    if (weight == nullptr || weight->count() != kWidth) return;
    Tensor fresh = weight->Reshaped({1, kWidth});
    if (reads_weights_ && random_() % 2 == 0) {
      fresh = Tensor::FromFloats(DataType::kFloat, {kWidth}, weight->ToFloats());
    }
    Node* old = &node.input(1)->producer();
    rewriter.SetInput(node, 1, rewriter.AddConst(node.graph(), fresh));
    context.ReportFuse({&old, 1}, {});
    rewriter.RemoveIfUnused(*old);
  }

  Random random_;
  bool reads_weights_;
};

PassRecord RunAndRecord(FusionBasePass& pass, Graph& graph) {
  const ConstantTable constants(graph);
  PassContext context(graph, "P", {}, true);
  RunPassAlone(pass, context);
  return RecordPass(context, constants);
}

PassRecord ReplayAndRecord(const PassRecord& record, Graph& graph) {
  const ConstantTable constants(graph);
  PassContext context(graph, "P");
  RunAndVerify([&](PassContext& lent) { ReplayPass(record, constants, lent); }, context,
               OnError::kThrow);
  return RecordPass(context, constants);
}

TEST(Journal, SoundRewritesKeepResultsAndReplayExactly) {
  int changed = 0;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const std::unique_ptr<Graph> live = Inferred(RandomGraph(random, random, 30));
    const std::unique_ptr<Graph> replayed = live->Clone();
    Baseline baseline(live->Clone());
    for (int step = 0; step < 8; ++step) {
      const std::string before = Everything(*live);
      RulePass rule(kRules.at(random() % kRules.size()));
      EditingPass editing(random(), true);
      const PassRecord record =
          step == 5 ? RunAndRecord(editing, *live) : RunAndRecord(rule, *live);
      const PassRecord again = ReplayAndRecord(record, *replayed);
      ASSERT_EQ(ToText(*replayed), ToText(*live));
      ASSERT_TRUE(Everything(*replayed) == Everything(*live));
      ASSERT_TRUE(again.journal == record.journal && again.weights == record.weights);
      changed += Everything(*live) != before ? 1 : 0;
    }
    EXPECT_EQ(baseline.Compare(*live).difference, "");
  }
  EXPECT_GT(changed, 160);
}

std::unique_ptr<Graph> Trained(uint32_t weight_seed) {
  Random structure = Seeded(3);
  Random weights(weight_seed);
  return Inferred(RandomGraph(structure, weights, 30));
}

TEST(Journal, ARecordServesRetrainedWeights) {
  const auto graph = Trained(1);
  const auto retrained = Trained(2);
  ASSERT_NE(ToText(*graph), ToText(*retrained));
  ASSERT_TRUE(EncodeStructure(*graph, ConstantTable(*graph)) ==
              EncodeStructure(*retrained, ConstantTable(*retrained)));
  EditingPass pass(0, false);
  const PassRecord record = RunAndRecord(pass, *graph);
  EXPECT_EQ(record.weights, "");

  ReplayAndRecord(record, *retrained);
  const auto expected = Trained(2);
  EditingPass same(0, false);
  RunAndRecord(same, *expected);
  EXPECT_EQ(ToText(*retrained), ToText(*expected));
}

TEST(Journal, ADamagedRecordIsRefusedOrGivesAValidGraph) {
  const auto original = Trained(1);
  EditingPass pass(0, true);
  const PassRecord record = RunAndRecord(pass, *original->Clone());
  ASSERT_NE(record.weights, "");
  Random random = Seeded(0);
  int refused = 0;
  for (int i = 0; i < 300; ++i) {
    PassRecord damaged = record;
    damaged.journal[random() % damaged.journal.size()] = static_cast<char>(random());
    if (i % 50 == 0) damaged.weights.resize(10);
    const auto graph = original->Clone();
    PassContext context(*graph, "P");
    try {
      ReplayPass(damaged, ConstantTable(*graph), context);
    } catch (const rt2::Error&) {
      ++refused;
      continue;
    }
    ASSERT_NO_THROW(Verify(*graph));
  }
  EXPECT_GT(refused, 100);
}

class FailingPass final : public FusionBasePass {
  void Run(PassContext& context) override {
    EditingPass(0, true).Run(context);
    context.rewriter().RemoveNode(context.graph().outputs()[0]->producer());
  }
};

TEST(Journal, AFailedPassIsNamedAndRolledBack) {
  const auto graph = Trained(1);
  const std::string before = ToText(*graph, {.result_types = true});
  PassContext context(*graph, "Clumsy");
  FailingPass pass;
  EXPECT_THAT([&] { RunPassAlone(pass, context); },
              ThrowsMessage<rt2::Error>(HasSubstr("pass 'Clumsy' left the graph invalid")));
  EXPECT_EQ(ToText(*graph, {.result_types = true}), before);
}

TEST(Rewriter, StopsAnEndlessPass) {
  const auto graph = Inferred(ParseGraph("graph(x: float32[2]) { y = Relu(x) return y }"));
  PassContext context(*graph, "Restless");
  const auto run = [](PassContext& lent) {
    while (true) lent.rewriter().SetName(*lent.graph().outputs()[0], "y");
  };
  EXPECT_THAT([&] { RunAndVerify(run, context, OnError::kThrow); },
              ThrowsMessage<rt2::Error>(AllOf(HasSubstr("'Restless'"), HasSubstr("endless"))));
}

bool Reaches(const Node& from, const Node& to) {
  std::set<const Node*> seen;
  for (std::vector<const Node*> pending = {&from}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (seen.insert(node).second)
      ForEachSuccessor(*node, [&](const Node& next) { pending.push_back(&next); });
  }
  return seen.contains(&to);
}

TEST(CanFuse, AgreesWithAFullSearchWhileTheGraphIsEdited) {
  Random random = Seeded(0);
  const auto graph = RandomGraph(random, random, 8);
  Rewriter rewriter(*graph);
  std::vector<Node*> nodes = {&graph->outputs()[0]->producer()};
  int cycles = 0;
  for (int step = 0; step < 600; ++step) {
    Node* a = nodes[random() % nodes.size()];
    Node* b = nodes[random() % nodes.size()];
    if (step % 8 == 0) nodes.push_back(&rewriter.AddOp(*graph, "Neg", {a->output()})->producer());
    if (step % 8 == 1 && !Reaches(*b, *a)) rewriter.AddControlEdge(*a, *b);
    if (step % 8 == 2 && !Reaches(*b, *a)) rewriter.SetInput(*b, 0, a->output());
    const bool expected = std::ranges::any_of(graph->Nodes(), [&](const Node* other) {
      return other != a && other != b && (Reaches(*a, *other) || Reaches(*b, *other)) &&
             (Reaches(*other, *a) || Reaches(*other, *b));
    });
    ASSERT_EQ(!CanFuse(rewriter, std::array{a, b}).ok, expected) << step;
    cycles += expected ? 1 : 0;
  }
  EXPECT_THAT(cycles, AllOf(testing::Gt(50), testing::Lt(550)));
}

TEST(Verify, NamesAPassOfTheBuiltInPhases) {
  PassRegistry registry;
  registry.Add(
      {.name = "DropRelu", .phase = Phase::kBuiltinFusion, .run = [](PassContext& context) {
         RulePass({"p = Relu(a) return p", "return a"}).Run(context);
       }});
  Progress progress;
  PassExecutor executor(std::move(registry), {.verify = ""}, progress);
  const auto graph =
      ParseGraph("graph(x: float32[8]) { r = Relu(x) named \"r\" y = Neg(r) return y }");
  executor.Run(*graph);
  const std::vector<std::byte> om = OmBytes(*graph);
  EXPECT_THAT([&] { executor.VerifyOm({.file = om, .convert = [](Graph&) {}}); },
              ThrowsMessage<rt2::Error>(AllOf(HasSubstr("pass 'DropRelu' changed the answer"),
                                              HasSubstr("replaced node 'r' (Relu) with nothing"))));
}

TEST(Serial, KeepsEveryKindOfAttribute) {
  const Expr n = Expr::Symbol("n", {1, 9});
  const Attrs attrs = {{"a", 1},
                       {"b", -0.0},
                       {"c", true},
                       {"d", std::string("x\0y", 3)},
                       {"e", DataType::kInt8},
                       {"f", Tensor::FromInts(DataType::kInt32, {0, 2}, {})},
                       {"g", Ints{}},
                       {"h", std::vector<double>{0.1}},
                       {"i", std::vector<bool>{true, false}},
                       {"j", std::vector<std::string>{"", "k"}},
                       {"k", std::vector<DataType>{DataType::kBool}},
                       {"l", std::vector<Ints>{{}, {1, 2}}},
                       {"m", Dims{Select(Less(n, 4), FloorDiv(n, 2), n * n + 1)}}};
  const std::vector<TensorType> types = {
      {}, {DataType::kFloat, Dims{}}, {DataType::kFloat, Dims{n, 3}, Format::kNhwc}};
  Graph graph;
  for (const auto& [key, value] : attrs) graph.SetAttr(key, value);
  for (const TensorType& type : types) graph.AddInput("", type);
  graph.SetOutputs({});
  const std::string path = testing::TempDir() + "journal_test_attributes.air";
  SaveGraph(graph, path);
  const std::unique_ptr<Graph> loaded = LoadGraph(path);
  EXPECT_TRUE(Identical(loaded->attrs(), attrs));
  std::vector<TensorType> loaded_types;
  for (const Node* input : loaded->InputNodes()) loaded_types.push_back(input->output()->type());
  EXPECT_EQ(loaded_types, types);
}

TEST(Serial, AGraphFileKeepsEverythingAndRefusesDamage) {
  const auto graph = Trained(1);
  EditingPass pass(0, true);
  RunAndRecord(pass, *graph);
  const std::string path = testing::TempDir() + "journal_test_graph.air";
  SaveGraph(*graph, path);
  EXPECT_TRUE(Everything(*LoadGraph(path)) == Everything(*graph));

  const std::string whole(rt2::MappedFile(path).text());
  const auto expect_refusal = [&](const std::string& contents, const char* message) {
    rt2::WriteFileAtomically(path, contents);
    EXPECT_THAT([&] { LoadGraph(path); }, ThrowsMessage<rt2::Error>(HasSubstr(message)));
  };
  expect_refusal(whole.substr(0, whole.size() - 100), "damaged in its weights");
  expect_refusal(whole.substr(0, 100), "damaged in its length");
  expect_refusal("", "not a graph that omkit saved");
  expect_refusal(whole.substr(0, 8) + '\2' + whole.substr(9), "version 2");
}

}  // namespace
}  // namespace ge
