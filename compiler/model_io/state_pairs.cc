#include "compiler/model_io/state_pairs.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "compiler/model_io/flag_syntax.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Names = std::vector<std::string>;

Names InputNames(const Graph& graph) {
  Names names;
  for (const Node* input : graph.InputNodes()) names.push_back(input->name());
  return names;
}

// What the pattern's * stands for in `name`, if that matches.
std::optional<std::string_view> Match(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name ? std::optional("") : std::nullopt;
  if (name.size() + 1 < pattern.size() || !name.starts_with(pattern.substr(0, star)) ||
      !name.ends_with(pattern.substr(star + 1))) {
    return std::nullopt;
  }
  return name.substr(star, name.size() + 1 - pattern.size());
}

bool MatchesAny(std::string_view pattern, const Names& names) {
  return std::ranges::any_of(
      names, [&](const std::string& name) { return Match(pattern, name).has_value(); });
}

std::string Filled(std::string pattern, std::string_view text) {
  const size_t star = pattern.find('*');
  return star != std::string::npos ? pattern.replace(star, 1, text) : pattern;
}

// A language model has many.
std::string Listed(const Names& names) {
  constexpr size_t kMostShown = 8;
  return rt2::Join(names | std::views::take(kMostShown)) +
         (names.size() > kMostShown ? ", ..." : "");
}

// Names may hold colons too, so the model's own say where the item divides.
std::pair<std::string, std::string> Divide(const std::string& item, const Names& inputs) {
  size_t colon = item.find(':');
  if (colon == std::string::npos) {
    throw Error(Code::kInvalidArgument,
                "--state: '{}' names no output; write INPUT:OUTPUT, as in "
                "\"past_key_values.*:present.*\"",
                item);
  }
  const std::string first(rt2::Trim(item.substr(0, colon)));
  for (; colon != std::string::npos; colon = item.find(':', colon + 1)) {
    std::string input(rt2::Trim(std::string_view(item).substr(0, colon)));
    std::string output(rt2::Trim(std::string_view(item).substr(colon + 1)));
    const auto stars = std::ranges::count(input, '*');
    if (stars <= 1 && !MatchesAny(input, inputs)) continue;
    if (stars <= 1 && stars == std::ranges::count(output, '*')) return {input, output};
    throw Error(Code::kInvalidArgument, "--state: '{}' must have one * on each side, or none",
                item);
  }
  throw Error(Code::kInvalidArgument, "--state: the model has no input '{}'; its inputs are {}{}",
              first, Listed(inputs), rt2::Suggestion(first, inputs));
}

}  // namespace

std::vector<StatePair> PairStates(std::string_view flag, const Graph& graph) {
  std::vector<StatePair> pairs;
  const Names inputs = InputNames(graph);
  const Names& outputs = graph.output_names();
  for (const std::string& item : SplitList(flag, ';')) {
    const auto [input_pattern, output_pattern] = Divide(item, inputs);
    for (uint32_t input = 0; input < inputs.size(); ++input) {
      const std::optional<std::string_view> text = Match(input_pattern, inputs[input]);
      if (!text) continue;
      const std::string wanted = Filled(output_pattern, *text);
      const uint32_t output = std::ranges::find(outputs, wanted) - outputs.begin();
      if (output == outputs.size()) {
        throw Error(
            Code::kInvalidArgument,
            "--state: the model has no output '{}' for its input '{}'; its outputs are {}{}",
            wanted, inputs[input], Listed(outputs), rt2::Suggestion(wanted, outputs));
      }
      const bool input_is_taken = std::ranges::count(pairs, input, &StatePair::input) > 0;
      if (input_is_taken || std::ranges::count(pairs, output, &StatePair::output) > 0) {
        throw Error(Code::kInvalidArgument, "--state names '{}' twice; keep one",
                    input_is_taken ? inputs[input] : wanted);
      }
      pairs.push_back({input, output});
    }
  }
  return pairs;
}

std::string SuggestedState(const Graph& graph) {
  const auto first = [](const Names& names, std::string_view start) {
    const auto found = std::ranges::find_if(
        names, [&](const std::string& name) { return name.starts_with(start); });
    return found != names.end() ? *found : "";
  };
  const Names inputs = InputNames(graph);
  const Names& outputs = graph.output_names();
  const std::string past = first(inputs, "past");
  const std::string present = first(outputs, "present");
  if (past.empty() || present.empty()) return "";
  // The * stands for the longest ending that they share after a separator, or else for nothing.
  size_t shared = 0;
  for (size_t at = past.size() - 1; at > 0 && present.ends_with(past.substr(at)); --at) {
    if (past[at] == '.' || past[at] == '_') shared = past.size() - at - 1;
  }
  const std::string input_pattern = past.substr(0, past.size() - shared) + "*";
  const std::string output_pattern = present.substr(0, present.size() - shared) + "*";
  for (const std::string& input : inputs) {
    const std::optional<std::string_view> text = Match(input_pattern, input);
    if (text && std::ranges::count(outputs, Filled(output_pattern, *text)) == 0) return "";
  }
  return input_pattern + ":" + output_pattern;
}

}  // namespace ge
