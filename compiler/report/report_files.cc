#include "compiler/report/report_files.h"

#include <unistd.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>
#include <unordered_map>

#include "compiler/report/page_generated.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace ge {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<const char*, 3> kStatuses = {"off", "ran", "failed"};
constexpr std::array<const char*, 3> kCacheResults = {"hit", "miss", "uncacheable"};
constexpr std::array<const char*, 3> kMissKinds = {"near miss", "refused", "unread difference"};

// Names in a model need not be UTF-8.
std::string Dump(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json ToJson(const CacheOutcome& cache) {
  return {{"result", kCacheResults.at(static_cast<size_t>(cache.result))},
          {"reason", cache.reason},
          {"saved_seconds", cache.saved_seconds}};
}

Json ToJson(const std::vector<DrawnNode>& nodes) {
  Json list = Json::array();
  for (const DrawnNode& node : nodes) {
    list.push_back({{"id", node.id},
                    {"name", node.name},
                    {"op", node.op},
                    {"result", node.result},
                    {"attributes", node.attributes},
                    {"inputs", node.inputs},
                    {"outside", node.outside}});
  }
  return list;
}

Json ToJson(const NpuOutcome::Gear& gear) {
  Json parts = Json::array();
  for (const NpuOutcome::Part& part : gear.parts) {
    parts.push_back({{"name", part.name},
                     {"share", part.share},
                     {"copied_bytes", static_cast<uint64_t>(part.copied_bytes)},
                     {"code_bytes", part.code_bytes},
                     {"from_cache", part.from_cache},
                     {"nodes", part.nodes}});
  }
  Json cpu_nodes = Json::array();
  for (const NpuOutcome::CpuNode& node : gear.cpu_nodes) {
    cpu_nodes.push_back({{"name", node.name},
                         {"op", node.op},
                         {"types", node.types},
                         {"share", node.share},
                         {"reason", node.reason}});
  }
  return {{"shapes", gear.shapes},
          {"multiply_adds", gear.multiply_adds},
          {"share", gear.share},
          {"parts", std::move(parts)},
          {"cpu_nodes", std::move(cpu_nodes)}};
}

Json ToJson(const NpuOutcome& npu) {
  Json gears = Json::array();
  for (const NpuOutcome::Gear& gear : npu.gears) gears.push_back(ToJson(gear));
  return {{"target", npu.target},
          {"chip", npu.chip},
          {"device", npu.device},
          {"gears", std::move(gears)}};
}

Json ToJson(const PassOutcome& pass, const Json& cache) {
  Json fusions = Json::array();
  for (const FusionPicture& picture : pass.pictures) {
    fusions.push_back({{"graph", picture.graph},
                       {"before", ToJson(picture.before)},
                       {"after", ToJson(picture.after)}});
  }
  Json refusals = Json::array();
  for (const Miss& miss : pass.report.misses) {
    refusals.push_back({{"kind", kMissKinds.at(static_cast<size_t>(miss.kind))},
                        {"node", miss.node},
                        {"reason", miss.reason},
                        {"pattern", miss.source}});
  }
  return {{"name", pass.name},
          {"stage", pass.stage},
          {"origin", pass.origin},
          {"description", pass.description},
          {"status", kStatuses.at(static_cast<size_t>(pass.status))},
          {"seconds", pass.seconds},
          {"cache", cache},
          {"nodes_before", pass.nodes_before},
          {"nodes_after", pass.nodes_after},
          {"match_times", pass.report.match_times},
          {"effect_times", pass.effect_times},
          {"fusions", std::move(fusions)},
          {"refusals", std::move(refusals)},
          {"omitted_refusals", pass.report.omitted_misses}};
}

Json ToJson(const BudgetOutcome& budget) {
  Json layers = Json::array();
  for (const BudgetOutcome::Layer& layer : budget.layers) {
    layers.push_back({{"name", layer.name},
                      {"op", layer.op},
                      {"format", layer.format},
                      {"share_of_error", layer.share_of_error},
                      {"share_of_cost", layer.share_of_cost},
                      {"note", layer.note}});
  }
  return {{"summary", budget.summary},
          {"max_error", budget.max_error},
          {"error", budget.error},
          {"choosing_error", budget.choosing_error},
          {"rejections", budget.rejections},
          {"choosing_samples", budget.choosing_samples},
          {"held_out_samples", budget.held_out_samples},
          {"layers", std::move(layers)}};
}

Json ToJson(const CompileReport& report) {
  Json json = {{"model", report.model},
               {"failure", report.failure},
               {"verification", report.verification},
               {"passes", Json::array()},
               {"callbacks", Json::array()}};
  if (report.budget) json["budget"] = ToJson(*report.budget);
  std::map<std::string, Json> of_passes;
  for (const CacheOutcome& cache : report.cache) {
    if (cache.is_pass) {
      of_passes[cache.subject] = ToJson(cache);
    } else {
      json["callbacks"].push_back({{"subject", cache.subject}, {"cache", ToJson(cache)}});
    }
  }
  if (report.npu) json["npu"] = ToJson(*report.npu);
  for (const PassOutcome& pass : report.passes) {
    json["passes"].push_back(ToJson(pass, of_passes[pass.name]));
  }
  return json;
}

// The page draws itself from the JSON, in which no "<" is left that could end its element.
std::string Page(const std::string& json) {
  constexpr std::string_view kMarker = "REPORT_JSON";
  const size_t marker = kReportPage.find(kMarker);
  std::string page(kReportPage.substr(0, marker));
  for (const char c : json) {
    if (c == '<') {
      page += "\\u003c";
    } else {
      page += c;
    }
  }
  return page.append(kReportPage.substr(marker + kMarker.size()));
}

}  // namespace

std::string FusionResultPath() {
  const std::string work = rt2::Environment("ASCEND_WORK_PATH");
  return (work.empty() ? "" : rt2::Text("{}/FE/{}/", work, getpid())) + "fusion_result.json";
}

void WriteFusionResult(const CompileReport& report) {
  // An ordered object looks for a key among all that it has, so the places are kept beside it.
  Json::object_t counts;
  std::unordered_map<std::string_view, size_t> places;
  for (const PassOutcome& pass : report.passes) {
    if (pass.status != PassOutcome::Status::kRan) continue;
    const auto [place, is_new] = places.emplace(pass.report.pass_name, counts.size());
    if (is_new) counts.emplace_back(pass.report.pass_name, nullptr);
    std::next(counts.begin(), place->second)->second = {
        {"effect_times", std::to_string(pass.effect_times)},
        {"match_times", std::to_string(pass.report.match_times)}};
  }
  const Json result = {{"session_and_graph_id_0_0", {{"graph_fusion", std::move(counts)}}}};
  rt2::WriteFileAtomically(FusionResultPath(), Dump(result, 2) + "\n");
}

void RequireReportSuffix(const std::string& path) {
  if (path.ends_with(".json") || path.ends_with(".html")) return;
  throw rt2::Error(rt2::Code::kInvalidArgument, "--report={}: the name must end in .html or .json",
                   path);
}

void WriteReport(const CompileReport& report, const std::string& path) {
  const Json json = ToJson(report);
  rt2::WriteFileAtomically(path,
                           path.ends_with(".json") ? Dump(json, 1) + "\n" : Page(Dump(json, -1)));
}

}  // namespace ge
