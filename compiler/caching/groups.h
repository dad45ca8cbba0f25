// Plug-ins that share a user's module may share its state, so they are cached as one group.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cache/digest.h"

namespace ge {

class Groups {
 public:
  explicit Groups(size_t plugin_count);

  size_t Of(size_t plugin) const { return groups_[plugin]; }  // A group's id is its first member.
  std::vector<size_t> Members(size_t group) const;

  // Both say whether two groups became one.
  bool Join(size_t plugin, size_t other);
  bool Share(size_t plugin, const std::string& name);  // The name "*" is shared with all.

  std::string Encode() const;
  void JoinAsIn(const std::string& encoded);

 private:
  std::vector<size_t> groups_;
  std::map<std::string, size_t> first_users_;
};

// Where the cache keeps a callback's answer.
struct Address {
  cache::Digest key;
  cache::Digest input;
  bool operator==(const Address&) const = default;
};

// The addresses of a group's callbacks, which depend on those that came before.
//
// Queries before its first pass share one key for all models. All else has one key for each model,
// so a build needs few records, and knows their keys in advance.
class History {
 public:
  explicit History(const cache::Digest& group) : group_(group) {}

  const cache::Digest& KeyForAllModels() const { return group_; }
  cache::Digest KeyFor(const cache::Digest& model) const;

  Address OfQuery(const cache::Digest& request, const cache::Digest& model) const;
  Address OfPass(const cache::Digest& request, const cache::Digest& model) const;

  void AddQuery(const cache::Digest& request) { queries_.insert(request); }
  void AddPass(const Address& address, const cache::Digest& reads);

 private:
  cache::Digest group_;
  std::optional<cache::Digest> passes_;
  std::set<cache::Digest> queries_;  // Since the last pass.
};

}  // namespace ge
