#include "compiler/driver/describe.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/ir/text_form.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/executor/signature.h"
#include "runtime_rt2/format/container.h"
#include "runtime_rt2/format/features.h"
#include "runtime_rt2/format/loader.h"
#include "runtime_rt2/format/metadata.h"
#include "runtime_rt2/format/parts.h"
#include "runtime_rt2/format/summary.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace ge {
namespace {

using Json = nlohmann::ordered_json;
using rt2::OrEmpty;
using rt2::Text;

std::string Dump(const Json& value) {
  // Names in a model need not be UTF-8.
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json TensorsJson(const std::vector<rt2::TensorInfo>& tensors) {
  Json list = Json::array();
  for (const rt2::TensorInfo& tensor : tensors) {
    Ints shape;
    for (const rt2::DimInfo& dim : tensor.dims) shape.push_back(dim.size());
    list.push_back({{"name", tensor.name},
                    {"dtype", Name(tensor.dtype)},
                    {"shape", shape},
                    {"type", tensor.TypeText()}});
  }
  return list;
}

Json GearsJson(const rt2::fb::Gears* gears) {
  Json list = Json::array();
  for (size_t i = 0; gears != nullptr && i < gears->values()->size(); ++i) {
    list[i / gears->width()].push_back(gears->values()->Get(i));
  }
  return list;
}

Json StepsJson(const rt2::fb::Block& block) {
  Json list = Json::array();
  for (const rt2::fb::Segment* segment : OrEmpty(block.segments())) {
    for (const rt2::fb::Step* step : OrEmpty(segment->steps())) {
      std::vector<std::string> nodes;
      for (const flatbuffers::String* node : OrEmpty(step->nodes())) nodes.push_back(node->str());
      list.push_back({{"op", EnumNameOp(step->op_type())}, {"nodes", nodes}});
    }
    if (const rt2::fb::If* branch = segment->control_as_If()) {
      list.push_back({{"op", "If"}, {"blocks", {branch->then_block(), branch->else_block()}}});
    } else if (const rt2::fb::Loop* loop = segment->control_as_Loop()) {
      list.push_back({{"op", "Loop"}, {"blocks", Json::array({loop->body()})}});
    }
  }
  return list;
}

struct Description {
  Json json;
  std::vector<std::string> format_summary;
};

Description Describe(std::span<const std::byte> file) {
  const rt2::OmSections sections = rt2::SplitOm(file);
  rt2::ThreadPool pool(1);
  rt2::VerifyOmChecksum(file, pool);
  const rt2::VerifiedPlan verified = rt2::LoadPlan(sections);
  const rt2::fb::Plan& plan = *verified.plan;
  const rt2::Signature signature(plan);
  Json om = {{"format", sections.version},
             {"features", Json::array()},
             {"plan_bytes", sections.plan.size()},
             {"weight_bytes", sections.weights.size()},
             {"encodings", Json::object()},
             {"properties", Json::object()},
             {"inputs", TensorsJson(signature.inputs())},
             {"outputs", TensorsJson(signature.outputs())},
             {"states", TensorsJson(signature.states())},
             {"gears", GearsJson(plan.gears())}};
  for (const rt2::Feature& feature : rt2::FeaturesOf(plan))
    om["features"].push_back(feature.name());
  for (const auto& [encoding, weights, bytes] : rt2::WeightsByEncoding(plan)) {
    om["encodings"][std::string(rt2::CodecOf(encoding).name)] = {{"weights", weights},
                                                                 {"bytes", bytes}};
  }
  for (const rt2::fb::Property* property : OrEmpty(plan.properties())) {
    om["properties"][property->key()->str()] = property->value()->str();
  }
  for (const auto& [name, device, chip, bytes] : rt2::PartsOf(plan))
    om["parts"].push_back({{"name", name}, {"device", device}, {"chip", chip}, {"bytes", bytes}});
  const auto metadata = rt2::ReadMetadata(plan).Entries();
  om["metadata"] = Json::object_t(metadata.begin(), metadata.end());
  for (const rt2::fb::Block* block : *plan.blocks()) om["blocks"].push_back(StepsJson(*block));
  return {std::move(om), rt2::FormatSummary(sections.version, plan)};
}

Description DescribeFile(const std::string& path) {
  const rt2::MappedFile file(path);
  try {
    return Describe(file.bytes());
  } catch (const rt2::Error& error) {
    throw rt2::Error(error.code(), "cannot read '{}': {}", path, error.what());
  }
}

Json Describe(const Graph& graph) {
  Json nodes = Json::array();
  for (const Node* node : graph.SortedNodes()) {
    Json entry = {{"id", node->id()},         {"name", node->name()},
                  {"type", node->type()},     {"inputs", Json::array()},
                  {"outputs", Json::array()}, {"attributes", Json::object()}};
    for (const Value* input : node->inputs()) {
      entry["inputs"].push_back(
          input != nullptr ? Json::array({input->producer().id(), input->port()}) : Json());
    }
    for (const Value* output : node->outputs()) {
      entry["outputs"].push_back({{"name", output->name()}, {"type", ToString(output->type())}});
    }
    for (const auto& [key, value] : node->attrs())
      entry["attributes"][key] = ToText(value, Value::kMaxElements);
    for (size_t i = 0; i < node->subgraph_count(); ++i)
      entry["subgraphs"].push_back(Describe(node->subgraph(i)));
    nodes.push_back(std::move(entry));
  }
  return {{"name", graph.name()}, {"nodes", std::move(nodes)}};
}

}  // namespace

std::string OmFacts(const std::string& path) {
  const auto [om, format_summary] = DescribeFile(path);
  std::vector<std::string> facts = {Text("plan: {} bytes", om["plan_bytes"].dump()),
                                    Text("weights: {} bytes", om["weight_bytes"].dump())};
  for (const auto& [key, value] : om["properties"].items())
    facts.push_back(Text("{}: {}", key, value.get<std::string>()));
  for (const std::string side : {"input", "output", "state"}) {
    for (const Json& tensor : om[side + "s"]) {
      facts.push_back(Text("{} '{}': {}", side, tensor["name"].get<std::string>(),
                           tensor["type"].get<std::string>()));
    }
  }
  if (!om["gears"].empty()) facts.push_back("gears: " + om["gears"].dump());
  facts.insert(facts.end(), format_summary.begin(), format_summary.end());
  for (const auto& [name, value] : om["metadata"].items())
    facts.push_back(rt2::MetadataLine(name, value.get_ref<const std::string&>()));
  return rt2::Join(facts, "\n", [](const std::string& fact) { return rt2::Printable(fact); });
}

std::string OmJson(const std::string& path) { return Dump(DescribeFile(path).json); }
bool OmHasOpenSizes(const std::string& path) {
  const rt2::MappedFile file(path);
  const rt2::VerifiedPlan verified = rt2::LoadPlan(rt2::SplitOm(file.bytes()));
  const rt2::Signature signature(*verified.plan);
  const auto is_open = [](const rt2::TensorInfo& input) {
    return std::ranges::count(input.dims, -1, &rt2::DimInfo::size) > 0;
  };
  return verified.plan->gears() == nullptr && std::ranges::any_of(signature.inputs(), is_open);
}

std::string GraphJson(const Graph& graph) { return Dump(Describe(graph)); }

std::string SupportJson(const std::vector<NodeSupport>& nodes) {
  Json ops = Json::array();
  size_t failed = 0;
  for (const auto& [name, type, problem] : nodes) {
    ops.push_back(
        {{"name", name}, {"type", type}, {"result", problem.empty() ? "success" : "failed"}});
    if (problem.empty()) continue;
    ops.back()["cause"] = problem;
    ++failed;
  }
  return Dump({{"result", failed == 0 ? "success" : "failed"},
               {"total", nodes.size()},
               {"pass", nodes.size() - failed},
               {"fail", failed},
               {"op", std::move(ops)}});
}

}  // namespace ge
