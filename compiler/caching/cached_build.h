#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "cache/cache.h"
#include "compiler/caching/caching_host.h"
#include "compiler/caching/callbacks.h"
#include "compiler/caching/plugin_set.h"
#include "compiler/serial/constant_table.h"

namespace ge {

// A CachingHost's work when the cache is on: passes and queries, as the cache's bytes and back.
class CachedBuild {
 public:
  CachedBuild(const std::vector<Plugin>& plugins, PluginHost& live, const cache::Options& options);

  std::vector<Registrations> registrations() const;
  void NoteCustomOps(const std::string& signature) { custom_ops_ = signature; }
  void NoteModel(const Graph& graph);
  void RunPass(const Plugin& plugin, const PassRegistration& pass, PassContext& context);
  std::string Query(const Plugin& plugin, std::string_view subject, std::string_view request);
  std::vector<CacheNote> Finish();

 private:
  using Constants = std::shared_ptr<const ConstantTable>;
  struct Asked {
    std::vector<NestedQuery> queries;
    std::set<cache::Digest> ids;
  };

  bool ReplayCachedPass(Callback& callback, const PassRegistration& pass, PassContext& context,
                        const Constants& constants);
  void RunLivePass(Callback& callback, const PassRegistration& pass, PassContext& context,
                   const Constants& constants);
  std::string FirstChangedAnswer(const std::vector<NestedQuery>& queries);
  std::string AnswerNewQuery(Callback callback, std::string_view request);
  void RefuseKeptConstants(size_t plugin, bool were_read);

  PluginHost& live_;
  cache::Cache cache_;
  PluginSet plugins_;
  Callbacks callbacks_;
  std::string custom_ops_;
  std::map<cache::Digest, std::string> answers_;  // By plug-in and request.
  // For each hook on the stack, the queries that have been made on its behalf.
  std::vector<Asked*> nested_;
  std::vector<Constants> lent_constants_;  // Of the graphs that Python has seen.
  std::vector<std::pair<const Callback*, CacheOutcome>>
      pass_outcomes_;  // As the contexts got them.
};

}  // namespace ge
