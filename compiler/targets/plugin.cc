#include "compiler/targets/plugin.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "compiler/serial/json.h"
#include "compiler/targets/places.h"

namespace ge {
namespace {

using nlohmann::json;
using rt2::Code;
using rt2::Error;
using rt2::Text;

std::string Dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

void RefuseUnreadOptions(const TargetSettings& settings, const Introduction& introduction) {
  std::vector<std::string> known = TargetSettings::Names();
  for (const TargetRead& read : introduction.reads) {
    if (read.kind == TargetRead::Kind::kOption || read.kind == TargetRead::Kind::kOptionPath)
      known.push_back(read.name);
  }
  std::ranges::sort(known);
  for (const auto& [key, value] : settings.others) {
    if (std::ranges::binary_search(known, key)) continue;
    throw Error(Code::kInvalidArgument, "it has no option '{}', only {}{}", key, rt2::Join(known),
                rt2::Suggestion(key, known));
  }
}

}  // namespace

std::string Encode(const Introduction& introduction) {
  json reads = json::array();
  for (const TargetRead& read : introduction.reads) {
    reads.push_back({{"kind", static_cast<int>(read.kind)},
                     {"name", read.name},
                     {"files", read.files},
                     {"seen", read.seen}});
  }
  const TargetDescription& description = introduction.description;
  return Dump({{"device", description.device},
               {"call_cost", description.call_cost},
               {"byte_cost", description.byte_cost},
               {"tolerance", description.tolerance},
               {"reads", reads},
               {"seconds", introduction.seconds}});
}

Introduction DecodeIntroduction(std::string_view text) try {
  const json fields = ParseJson(text);
  Introduction introduction = {.description = {.device = fields.at("device"),
                                               .call_cost = fields.at("call_cost"),
                                               .byte_cost = fields.at("byte_cost"),
                                               .tolerance = fields.at("tolerance")},
                               .seconds = fields.value("seconds", 0.0)};
  for (const json& read : fields.at("reads")) {
    introduction.reads.push_back({static_cast<TargetRead::Kind>(read.at("kind").get<uint8_t>()),
                                  read.at("name"), read.at("files"), read.at("seen")});
  }
  return introduction;
} catch (const json::exception&) {
  throw Error(Code::kIo, "a target's description is malformed");
}

Refusals DecodeRefusals(std::string_view text, size_t node_count) {
  try {
    Refusals refusals = ParseJson(text).get<Refusals>();
    if (refusals.empty() || refusals.rbegin()->first < node_count) return refusals;
  } catch (const json::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  throw Error(Code::kIo, "a target's verdicts are malformed");
}

TargetPlugin::TargetPlugin(const std::string& name, std::string soc_version,
                           const TargetSettings& settings)
    : path_(FindTarget(name)),
      name_(std::filesystem::path(path_).stem()),
      soc_version_(std::move(soc_version)),
      settings_(settings) {}

std::vector<std::string> TargetPlugin::Arguments(const char* job) const {
  std::vector<std::string> words = {job, path_, soc_version_, Text("{}", settings_.timeout),
                                    settings_.keep};
  for (const auto& [key, value] : settings_.others) words.push_back(Text("{}={}", key, value));
  return words;
}

Introduction TargetPlugin::Introduce(Fingerprints* fingerprints) const try {
  Worker worker(Arguments("introduce"), {});
  Worker::WaitForAny(std::array{&worker});
  // Paths need not be UTF-8, so each read's follows the JSON, after a NUL.
  const std::vector<std::string> reply = rt2::Split(worker.Reply(), '\0');
  Introduction introduction = DecodeIntroduction(reply.at(0));
  introduction.seconds = worker.seconds();
  RefuseUnreadOptions(settings_, introduction);
  for (size_t i = 0; fingerprints != nullptr && i < introduction.reads.size(); ++i)
    fingerprints->Record(introduction.reads[i], reply.at(i + 1));
  return introduction;
} catch (const Error& error) {
  throw Error(error.code(), "--target={}: {}", name_, error.what());
}

std::unique_ptr<Worker> TargetPlugin::Start(Job job, const AnonymousModel& model) const {
  json nodes = json::array();
  for (const AnonymousModel::Node& node : model.nodes())
    nodes.push_back(json::array({node.name, node.type, node.inputs, node.outputs}));
  const std::string first_line = Dump(nodes) + "\n";
  std::vector<std::string_view> request = model.Pieces();
  request.insert(request.begin(), first_line);
  return std::make_unique<Worker>(Arguments(job == Job::kCheck ? "check" : "compile"), request);
}

}  // namespace ge
