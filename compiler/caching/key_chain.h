// Where the cache keeps a callback's answer.
//
// Any hook can leave state for any later one, so an answer is filed under its request and all the
// callbacks before it. Those before the first pass share one key for all models, and the rest have
// one for each model. So a build needs two records, and knows their keys in advance.
#pragma once

#include <string>

#include "cache/base/digest.h"
#include "compiler/caching/details.h"
#include "compiler/passes/pass_context.h"
#include "compiler/serial/constant_table.h"

namespace ge {

class KeyChain {
 public:
  explicit KeyChain(const cache::Digest& plugins) : plugins_(plugins), key_(plugins) {}

  const cache::Digest& key() const { return key_; }
  const cache::Digest& input() const { return input_; }
  cache::Digest KeyFor(const cache::Digest& model) const;

  // Moves key() and input() on to the next callback. A pass names its model.
  void Append(const cache::Digest& request, const cache::Digest* model = nullptr);
  void NoteReads(const CallbackDetails& details);

 private:
  cache::Digest plugins_;
  cache::Digest key_;
  cache::Digest input_;
};

// What a pass is given, but for the values of constants and options, which count once it reads
// them.
class PassInput {
 public:
  void Update(const PassContext& context);

  const std::shared_ptr<const ConstantTable>& constants() const { return constants_; }
  const cache::Digest& request() const { return request_; }

 private:
  std::shared_ptr<const ConstantTable> constants_;
  uint64_t revision_ = 0;
  cache::Digest structure_;
  cache::Digest request_;
};

std::string ConstantDigest(const Tensor& tensor);
std::string OptionDigest(const OptionValues& options, const std::string& key);
// Which of a pass's reads would come out otherwise now; empty if none would.
std::string FirstChangedRead(const PassContext& context, const ConstantTable& constants,
                             const CallbackDetails& details);

}  // namespace ge
