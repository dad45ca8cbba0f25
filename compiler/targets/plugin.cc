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

json ToJson(const std::vector<TargetRead>& reads) {
  json list = json::array();
  for (const TargetRead& read : reads) {
    list.push_back({{"kind", static_cast<int>(read.kind)},
                    {"name", read.name},
                    {"files", read.files},
                    {"seen", read.seen}});
  }
  return list;
}

std::vector<TargetRead> ReadsOf(const json& list) {
  std::vector<TargetRead> reads;
  for (const json& read : list) {
    reads.push_back({static_cast<TargetRead::Kind>(read.at("kind").get<uint8_t>()), read.at("name"),
                     read.at("files"), read.at("seen")});
  }
  return reads;
}

}  // namespace

std::string Encode(const Introduction& introduction) {
  const TargetDescription& description = introduction.description;
  return Dump({{"device", description.device},
               {"call_cost", description.call_cost},
               {"byte_cost", description.byte_cost},
               {"tolerance", description.tolerance},
               {"reads", ToJson(introduction.reads)},
               {"seconds", introduction.seconds}});
}

std::string Encode(const std::vector<TargetRead>& reads) { return Dump(ToJson(reads)); }

Introduction DecodeIntroduction(std::string_view text) try {
  const json fields = ParseJson(text);
  return {.description = {.device = fields.at("device"),
                          .call_cost = fields.at("call_cost"),
                          .byte_cost = fields.at("byte_cost"),
                          .tolerance = fields.at("tolerance")},
          .reads = ReadsOf(fields.value("reads", json::array())),
          .seconds = fields.value("seconds", 0.0)};
} catch (const json::exception&) {
  throw Error(Code::kIo, "a target's description is malformed");
}

std::vector<TargetRead> DecodeReads(std::string_view text) try {
  return ReadsOf(ParseJson(text));
} catch (const json::exception&) {
  throw Error(Code::kIo, "the list of what a target read is malformed");
}

Reply ReplyOf(const Worker& worker, Fingerprints* fingerprints) {
  Reply reply = {.answer = worker.Reply()};
  size_t start = 0;
  const auto next_piece = [&] {
    const size_t end = reply.answer.find('\0', start);
    std::string piece = reply.answer.substr(start, end - start);
    start = end + 1;
    return piece;
  };
  reply.reads = DecodeReads(next_piece());
  for (TargetRead& read : reply.reads) {
    const std::string path = next_piece();
    if (fingerprints != nullptr) fingerprints->Record(read, path);
  }
  reply.answer.erase(0, start);
  return reply;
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
  Reply reply = ReplyOf(worker, fingerprints);
  Introduction introduction = DecodeIntroduction(reply.answer);
  introduction.reads = std::move(reply.reads);
  introduction.seconds = worker.seconds();
  RefuseUnreadOptions(settings_, introduction);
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
