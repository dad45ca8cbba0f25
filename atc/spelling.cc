#include "atc/spelling.h"

#include <algorithm>
#include <cctype>
#include <string_view>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/spelling.h"

namespace atc {
namespace {

using rt2::Code;
using rt2::Error;

bool IsLetter(unsigned char c) { return std::isalpha(c) != 0; }

// 0 for anything that is not a long flag, such as -h or -1.
size_t DashesOf(std::string_view word) {
  if (word.size() < 3 || word[0] != '-') return 0;
  if (word[1] == '-') return 2;
  return IsLetter(word[1]) && word[2] != '=' ? 1 : 0;
}

const FlagNames::value_type& Resolve(std::string name, const FlagNames& flags) {
  std::ranges::replace(name, '-', '_');
  if (const auto exact = flags.find(name); exact != flags.end()) return *exact;
  std::vector<std::string> all;
  std::vector<std::string> longer;
  for (const auto& [known, needs_value] : flags) {
    all.push_back("--" + known);
    if (!name.empty() && known.starts_with(name)) longer.push_back(all.back());
  }
  if (longer.size() == 1) return *flags.lower_bound(name);
  std::string hint = rt2::Correction("--" + name, longer.empty() ? all : longer);
  if (hint.empty() && !longer.empty()) hint = "; it is the start of " + rt2::Join(longer);
  throw Error(Code::kInvalidArgument, "there is no flag --{}{}", name, hint);
}

}  // namespace

std::vector<std::string> SpellFlagsOut(const std::vector<std::string>& arguments,
                                       const FlagNames& flags) {
  std::vector<std::string> words;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    const size_t dashes = DashesOf(word);
    if (dashes == 0) {
      words.push_back(word);
      continue;
    }
    const size_t equals = std::min(word.find('='), word.size());
    // Scripts write --flag=$UNSET, and CLI11 would take the next argument for its value.
    if (equals + 1 == word.size()) continue;
    const auto& [name, needs_value] = Resolve(word.substr(dashes, equals - dashes), flags);
    if (!needs_value || equals < word.size() || i + 1 == arguments.size()) {
      words.push_back("--" + name + word.substr(equals));
    } else if (!arguments[++i].empty()) {
      words.insert(words.end(), {"--" + name, arguments[i]});
    }
  }
  return words;
}

}  // namespace atc
