#include "compiler/caching/cached_build.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "compiler/caching/pass_reads.h"
#include "compiler/caching/pushed.h"
#include "compiler/caching/summary.h"
#include "compiler/driver/console.h"
#include "compiler/passes/pass_record.h"
#include "compiler/serial/serial.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using cache::Digest;
using cache::Hasher;
using Kind = Callback::Kind;

// More than this leaves the machine only with --share_weights.
constexpr size_t kMostWeightsToShare = size_t{64} << 10;
constexpr size_t kDeepestNesting = 16;

// The weights, the journal, and the size of the weights. They come first to stay where they are.
std::string JoinRecord(PassRecord record) {
  const uint64_t size = record.weights.size();
  record.weights.append(record.journal).append(reinterpret_cast<const char*>(&size), sizeof(size));
  return std::move(record.weights);
}

PassRecord SplitRecord(std::string_view bytes) {
  uint64_t size = 0;
  if (bytes.size() >= sizeof(size)) {
    std::memcpy(&size, &bytes[bytes.size() - sizeof(size)], sizeof(size));
    bytes.remove_suffix(sizeof(size));
  }
  if (size > bytes.size()) throw rt2::Error(rt2::Code::kIo, "an entry is malformed");
  return {.journal = std::string(bytes.substr(size)),
          .weights = std::string(bytes.substr(0, size))};
}

// Tensors reach a query as attributes, and its answer may repeat them.
bool HoldsWeights(size_t computed_bytes, const CallbackDetails& details) {
  const auto is_large = [](const NestedQuery& query) {
    return query.request.size() > kMostWeightsToShare;
  };
  return computed_bytes > kMostWeightsToShare ||
         std::any_of(details.queries.begin(), details.queries.end(), is_large);
}

}  // namespace

CachedBuild::CachedBuild(const std::vector<Plugin>& plugins, PluginHost& live,
                         const cache::Options& options)
    : live_(live),
      cache_(options, [](const std::string& text) { PrintLine("Warning: " + text + "."); }),
      plugins_(plugins, live, cache_,
               [this](const std::string& name) { callbacks_.BeforeSharing(name); }),
      callbacks_(plugins_, cache_) {}

std::vector<Registrations> CachedBuild::registrations() const {
  std::vector<Registrations> all;
  for (size_t i = 0; i < plugins_.size(); ++i) all.push_back(plugins_.imported(i).registrations);
  return all;
}

// It only spreads models over records; each pass's address has the whole structure.
void CachedBuild::NoteModel(const Graph& graph) {
  Hasher outline;
  for (const Node* node : graph.Nodes()) outline.Add(node->type()).Add(node->name());
  for (const Node* input : graph.InputNodes()) outline.Add(ToString(input->output()->type()));
  callbacks_.SetModel(outline.Finish());
}

void CachedBuild::RunPass(const Plugin& plugin, const PassRegistration& pass,
                          PassContext& context) {
  const auto constants = std::make_shared<const ConstantTable>(context.graph());
  Callback callback{Kind::kPass, plugins_.IndexOf(plugin), pass.name};
  callback.request = Hasher()
                         .Add(pass.name)
                         .Add(context.explaining())
                         .Add(custom_ops_)
                         .Add(EncodeStructure(context.graph(), *constants))
                         .Finish();
  if (!pass.cacheable) {
    plugins_.Disqualify(callback.plugin, pass.name + " is registered with cacheable=False");
  }
  if (ReplayCachedPass(callback, pass, context, constants)) return;
  RunLivePass(callback, pass, context, constants);
  const Callback& added = callbacks_.Add(std::move(callback));
  context.set_cache_outcome(added.outcome);
  pass_outcomes_.emplace_back(&added, added.outcome);
}

bool CachedBuild::ReplayCachedPass(Callback& callback, const PassRegistration& pass,
                                   PassContext& context, const Constants& constants) {
  const bool found = callbacks_.Find(callback, [&](const CallbackDetails& details) {
    const std::string change = FirstChangedRead(context, *constants, details);
    return change.empty() ? FirstChangedAnswer(details.queries) : change;
  });
  if (!found) return false;

  const Callback request{callback.kind, callback.plugin, callback.subject, callback.request};
  callback.run_late = [this, plugin = callback.plugin, pass, constants,
                       graph = std::shared_ptr<Graph>(context.graph().Clone()),
                       options = context.options(), explaining = context.explaining()] {
    Asked asked;
    const Pushed nesting(nested_, &asked);
    lent_constants_.push_back(constants);
    PassContext late_context(*graph, pass.name, options, explaining);
    live_.RunPass(plugins_[plugin], pass, late_context);
  };
  // Added first, as the queries that replaying makes would have come after a live pass.
  Callback& hit = callbacks_.Add(std::move(callback));
  try {
    PassRecord record = SplitRecord(hit.payload);
    hit.holds_weights = HoldsWeights(record.weights.size(), hit.details);
    ReplayPass(std::move(record), *constants, context);
  } catch (const rt2::Error& error) {
    callback = request;
    callback.outcome = {"miss", rt2::Text("its entry could not be replayed: {}", error.what())};
    callbacks_.Retract(hit, callback.outcome.reason);
    return false;
  }
  PrintAgain(hit.details.printed);
  context.set_cache_outcome(hit.outcome);
  pass_outcomes_.emplace_back(&hit, hit.outcome);
  return true;
}

void CachedBuild::RunLivePass(Callback& callback, const PassRegistration& pass,
                              PassContext& context, const Constants& constants) {
  Asked asked;
  std::set<uint32_t> constants_read;
  PassRecord record;
  callbacks_.Run(callback, [&] {
    const Pushed nesting(nested_, &asked);
    ConstantReads reads(constants.get(), lent_constants_);
    live_.RunPass(plugins_[callback.plugin], pass, context);
    record = RecordPass(context, *constants);
    constants_read = reads.ids();
    RefuseKeptConstants(callback.plugin, reads.read_one_of_an_earlier_graph());
  });
  lent_constants_.push_back(constants);
  AddPassReads(context, *constants, constants_read, callback.details);
  callback.details.queries = std::move(asked.queries);
  callback.holds_weights = HoldsWeights(record.weights.size(), callback.details);
  callback.payload = JoinRecord(std::move(record));
}

void CachedBuild::RefuseKeptConstants(size_t plugin, bool were_read) {
  if (were_read)
    plugins_.Disqualify(plugin, "it read a constant that it kept from an earlier pass");
}

// Each query follows from the answers before it, so the hook itself would ask just these.
std::string CachedBuild::FirstChangedAnswer(const std::vector<NestedQuery>& queries) {
  if (nested_.size() > kDeepestNesting) return "an entry's queries lead in a circle";
  Asked asked;
  const Pushed nesting(nested_, &asked);
  for (const NestedQuery& query : queries) {
    if (query.plugin >= plugins_.size() ||
        cache::Sha256(Query(plugins_[query.plugin], query.subject, query.request)) !=
            query.answer) {
      return rt2::Text("the answer of {} changed", query.subject);
    }
  }
  return "";
}

std::string CachedBuild::Query(const Plugin& plugin, std::string_view subject,
                               std::string_view request) {
  const size_t index = plugins_.IndexOf(plugin);
  const Digest id = Hasher().Add(index).Add(request).Finish();
  if (!answers_.contains(id)) {
    const Digest digest =
        Hasher().Add(plugins_.KeyOf({index})).Add(custom_ops_).Add(request).Finish();
    const Kind kind = nested_.empty() ? Kind::kQuery : Kind::kNestedQuery;
    answers_.emplace(id, AnswerNewQuery({kind, index, std::string(subject), digest}, request));
  }
  const std::string& answer = answers_.at(id);
  if (!nested_.empty() && nested_.back()->ids.insert(id).second) {
    nested_.back()->queries.push_back({static_cast<uint32_t>(index), std::string(subject),
                                       std::string(request), cache::Sha256(answer)});
  }
  return answer;
}

std::string CachedBuild::AnswerNewQuery(Callback callback, std::string_view request) {
  const auto ask = [this, plugin = callback.plugin, subject = callback.subject,
                    request = std::string(request)](Asked& asked) {
    const Pushed nesting(nested_, &asked);
    return live_.Query(plugins_[plugin], subject, request);
  };
  const auto objection = [this](const CallbackDetails& details) {
    return FirstChangedAnswer(details.queries);
  };
  if (callbacks_.Find(callback, objection)) {
    PrintAgain(callback.details.printed);
    callback.run_late = [ask] {
      Asked asked;
      ask(asked);
    };
  } else {
    try {
      Asked asked;
      callbacks_.Run(callback, [&] {
        ConstantReads reads(nullptr, lent_constants_);
        callback.payload = ask(asked);
        RefuseKeptConstants(callback.plugin, reads.read_one_of_an_earlier_graph());
      });
      callback.details.queries = std::move(asked.queries);
    } catch (const rt2::Error&) {
      // The caller may pass over the error, and a pass on the stack may act on that.
      callbacks_.DisqualifyRunning(callback.subject + " failed");
      callbacks_.Add(std::move(callback));
      throw;
    }
  }
  callback.holds_weights =
      HoldsWeights(std::min(request.size(), callback.payload.size()), callback.details);
  return callbacks_.Add(std::move(callback)).payload;
}

std::vector<CacheNote> CachedBuild::Finish() {
  callbacks_.Store();
  CacheSummary summary;
  summary.Count(plugins_.outcome());
  summary.Note("importing the plug-ins", plugins_.outcome());
  for (const Callback& callback : callbacks_.all()) {
    summary.Count(callback.outcome);
    if (callback.kind != Kind::kPass) summary.Note(callback.subject, callback.outcome);
  }
  for (const auto& [callback, reported] : pass_outcomes_) {
    if (callback->outcome.result != reported.result) {
      summary.Note(callback->subject, callback->outcome);
    }
  }
  cache_.Flush(summary.tally());
  PrintLine(summary.Line());
  return summary.notes();
}

}  // namespace ge
