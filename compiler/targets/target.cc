#include "compiler/targets/target.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/targets/plugin.h"
#include "compiler/targets/target_cache.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/base/printable.h"

namespace ge {
namespace {

using rt2::Error;
using rt2::Text;

// What is kept of a model between its digest and its answer.
struct Outline {
  cache::Digest digest;
  OriginalNames names;
  std::vector<std::string> op_types;
  size_t bytes;
  size_t first;  // The index of the first model that equals it.
};

// One model of each set of equal ones.
std::vector<size_t> Firsts(std::span<const Outline> models) {
  std::vector<size_t> firsts;
  for (size_t i = 0; i < models.size(); ++i) {
    if (models[i].first == i) firsts.push_back(i);
  }
  return firsts;
}

// Vendors' compilers take several times a model's size in memory.
size_t JobsThatFit(std::span<const Outline> models) {
  constexpr uint64_t kBaseBytes = uint64_t{1} << 30;
  constexpr uint64_t kCopies = 10;
  const uint64_t job_bytes =
      kBaseBytes + kCopies * std::ranges::max_element(models, {}, &Outline::bytes)->bytes;
  return std::clamp<uint64_t>(rt2::AvailableMemory() / job_bytes, 1, rt2::AvailableCpus());
}

const char* Doing(Job job) { return job == Job::kCheck ? "checking" : "compiling"; }

}  // namespace

class Target::Session {
 public:
  Session(const TargetOptions& options, const std::string& soc_version, CachingHost& host,
          Progress& progress)
      : settings_(options.values),
        plugin_(options.name, soc_version, settings_),
        progress_(progress) {
    progress_.Show("setting up the target");
    description_ = host.cache() != nullptr ? cache_.emplace(plugin_, settings_, host).description()
                                           : plugin_.Introduce(nullptr).description;
    description_.name = plugin_.name();
    description_.timeout = settings_.timeout;
    description_.call_cost = settings_.call_cost.value_or(description_.call_cost);
    description_.byte_cost = settings_.byte_cost.value_or(description_.byte_cost);
  }

  const TargetDescription& description() const { return description_; }

  std::vector<Refusals> Check(std::span<const TargetModel> models) {
    const std::vector<Outline> outlines = Outlines(models);
    std::vector<Refusals> answers;
    for (const Outline& model : outlines) answers.push_back(KeptOnCpu(model));
    // The target does not see an op that the user keeps from it, which may be one that it dies of.
    std::vector<size_t> asked = Firsts(outlines);
    std::erase_if(asked, [&](size_t i) { return !answers[i].empty(); });
    Answer(Job::kCheck, models, outlines, asked, [&](size_t i, const std::string& json, bool) {
      answers[i] = DecodeRefusals(json, outlines[i].op_types.size());
    });
    // Backwards, as each takes the first's reasons before they get the first's names.
    for (size_t i = models.size(); i-- > 0;) {
      if (outlines[i].first != i) answers[i] = answers[outlines[i].first];
      for (auto& [node, reason] : answers[i]) reason = outlines[i].names.Restore(reason);
    }
    return answers;
  }

  std::vector<CompiledPart> Compile(std::span<const TargetModel> parts) {
    const std::vector<Outline> outlines = Outlines(parts);
    std::vector<CompiledPart> answers(parts.size());
    Answer(Job::kCompile, parts, outlines, Firsts(outlines),
           [&](size_t i, std::string bytes, bool from_cache) {
             answers[i] = {std::move(bytes), from_cache};
           });
    for (size_t i = 0; i < parts.size(); ++i) {
      if (outlines[i].first != i) answers[i] = answers[outlines[i].first];
    }
    if (cache_ && !parts.empty() && !std::exchange(printed_notes_, true)) cache_->PrintNotes();
    return answers;
  }

 private:
  using Accept = std::function<void(size_t model, std::string answer, bool from_cache)>;

  std::vector<Outline> Outlines(std::span<const TargetModel> models) {
    std::vector<Outline> outlines;
    std::map<cache::Digest, size_t> firsts;
    std::string onnx;
    for (const TargetModel& source : models) {
      rt2::ThrowIfInterrupted();
      source.write(onnx);
      const AnonymousModel model(onnx);
      Outline outline = {model.Digest(weights_), model.names(), {}, onnx.size()};
      for (const AnonymousModel::Node& node : model.nodes()) outline.op_types.push_back(node.type);
      outline.first = firsts.try_emplace(outline.digest, outlines.size()).first->second;
      outlines.push_back(std::move(outline));
    }
    return outlines;
  }

  Refusals KeptOnCpu(const Outline& model) const {
    Refusals kept;
    for (size_t node = 0; node < model.op_types.size(); ++node) {
      if (std::ranges::count(settings_.cpu_ops, model.op_types[node]) > 0)
        kept[node] = "--target_option=cpu_ops lists it";
    }
    return kept;
  }

  void Answer(Job job, std::span<const TargetModel> models, std::span<const Outline> outlines,
              std::span<const size_t> asked, const Accept& accept) {
    if (asked.empty()) return;
    std::vector<cache::Digest> digests;
    for (const size_t i : asked) digests.push_back(outlines[i].digest);
    if (cache_) cache_->Expect(job, digests);
    std::vector<size_t> missed;
    for (const size_t i : asked) {
      const auto take = [&](std::string answer) { accept(i, std::move(answer), true); };
      const std::string subject = Text("{} {}", Doing(job), models[i].label);
      if (!cache_ || !cache_->Find(job, outlines[i].digest, subject, take)) missed.push_back(i);
    }
    if (missed.empty()) return;
    if (cache_) cache_->RequireTools();
    RunWorkers(job, models, outlines, std::move(missed), accept);
    progress_.Show("placing the parts");
  }

  void RunWorkers(Job job, std::span<const TargetModel> models, std::span<const Outline> outlines,
                  std::vector<size_t> waiting, const Accept& accept) {
    const size_t total = waiting.size();
    const size_t jobs = settings_.jobs > 0 ? settings_.jobs : JobsThatFit(outlines);
    // They are taken from the back, and the largest should not be left to run alone at the end.
    std::ranges::reverse(waiting);
    std::ranges::stable_sort(waiting, {}, [&](size_t i) { return outlines[i].bytes; });
    std::vector<std::pair<size_t, std::unique_ptr<Worker>>> running;
    for (size_t done = 0; done < total; ++done) {
      for (; !waiting.empty() && running.size() < jobs; waiting.pop_back()) {
        std::string onnx;
        models[waiting.back()].write(onnx);
        running.emplace_back(waiting.back(), plugin_.Start(job, AnonymousModel(onnx)));
      }
      progress_.ShowEverywhere(Text("{} for {}: {} of {} done, {} running", Doing(job),
                                    rt2::Printable(plugin_.name()), done, total, running.size()));
      std::vector<Worker*> workers;
      for (const auto& [i, worker] : running) workers.push_back(worker.get());
      const auto ended = running.begin() + Worker::WaitForAny(workers);
      const size_t i = ended->first;
      const double seconds = ended->second->seconds();
      Reply reply = NamedReply(*ended->second, job, models[i].label, outlines[i].names);
      running.erase(ended);
      if (cache_) cache_->Store(job, outlines[i].digest, reply, seconds);
      accept(i, std::move(reply.answer), false);
    }
  }

  Reply NamedReply(const Worker& worker, Job job, const std::string& label,
                   const OriginalNames& names) {
    try {
      return ReplyOf(worker, cache_ ? &cache_->fingerprints() : nullptr);
    } catch (const Error& error) {
      throw Error(error.code(), "the target {} failed in {} {}: {}", plugin_.name(), Doing(job),
                  label, names.Restore(error.what()));
    }
  }

  TargetSettings settings_;
  TargetPlugin plugin_;
  Progress& progress_;
  std::optional<TargetCache> cache_;
  TargetDescription description_;
  WeightDigests weights_;
  bool printed_notes_ = false;
};

Target::Target(const TargetOptions& options, const std::string& soc_version, CachingHost& host,
               Progress& progress)
    : session_(std::make_unique<Session>(options, soc_version, host, progress)) {}

Target::~Target() = default;

const TargetDescription& Target::description() const { return session_->description(); }

std::vector<Refusals> Target::Check(std::span<const TargetModel> models) {
  return session_->Check(models);
}

std::vector<CompiledPart> Target::Compile(std::span<const TargetModel> parts) {
  return session_->Compile(parts);
}

}  // namespace ge
