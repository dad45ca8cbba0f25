#include "compiler/caching/groups.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "runtime_rt2/base/text.h"

namespace ge {

using cache::Digest;
using cache::Hasher;

Groups::Groups(size_t plugin_count) : groups_(plugin_count) {
  std::iota(groups_.begin(), groups_.end(), 0);
}

std::vector<size_t> Groups::Members(size_t group) const {
  std::vector<size_t> members;
  for (size_t plugin = group; plugin < groups_.size(); ++plugin) {
    if (groups_[plugin] == group) members.push_back(plugin);
  }
  return members;
}

bool Groups::Join(size_t plugin, size_t other) {
  const size_t first = std::min(Of(plugin), Of(other));
  const size_t second = std::max(Of(plugin), Of(other));
  std::replace(groups_.begin(), groups_.end(), second, first);
  return first != second;
}

bool Groups::Share(size_t plugin, const std::string& name) {
  if (name != "*") return Join(plugin, first_users_.try_emplace(name, plugin).first->second);
  bool joined = false;
  for (size_t other = 0; other < groups_.size(); ++other) joined |= Join(plugin, other);
  return joined;
}

std::string Groups::Encode() const { return rt2::Join(groups_, " "); }

void Groups::JoinAsIn(const std::string& encoded) {
  const std::vector<std::string> ids = rt2::Split(encoded, ' ');
  for (size_t plugin = 0; plugin < std::min(ids.size(), groups_.size()); ++plugin) {
    size_t group = plugin;
    std::from_chars(ids[plugin].data(), ids[plugin].data() + ids[plugin].size(), group);
    if (group < plugin) Join(plugin, group);
  }
}

Digest History::KeyFor(const Digest& model) const {
  return Hasher().Add(group_).Add(model).Finish();
}

Address History::OfQuery(const Digest& request, const Digest& model) const {
  if (!passes_) return {group_, request};
  return {KeyFor(model), Hasher().Add(*passes_).Add(request).Finish()};
}

Address History::OfPass(const Digest& request, const Digest& model) const {
  Hasher input;
  input.Add(passes_.value_or(Digest())).Add(request);
  for (const Digest& query : queries_) input.Add(query);
  return {KeyFor(model), input.Finish()};
}

void History::AddPass(const Address& address, const Digest& reads) {
  passes_ = Hasher().Add(address.input).Add(reads).Finish();
  queries_.clear();
}

}  // namespace ge
