// The loop of chat.py, on token numbers: each line of the input is a turn's prompt, and the answer
// is printed as it comes. /undo takes back the last turn, and /reset all of them.
#include <runtime_rt2/model.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <iostream>
#include <iterator>
#include <map>
#include <numeric>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Integers = std::vector<int64_t>;

// Appends the tokens to the session's, and picks the likeliest one to follow.
int64_t NextToken(const rt2::Model& model, rt2::Session& session, std::span<const int64_t> tokens) {
  Integers positions(tokens.size());
  std::iota(positions.begin(), positions.end(), session.length());
  const Integers mask(session.length() + tokens.size(), 1);
  const Integers new_dims = {1, std::ssize(tokens)};
  const Integers all_dims = {1, std::ssize(mask)};
  const std::map<std::string, rt2::TensorView> feeds = {
      {"input_ids", {rt2::DataType::kInt64, new_dims, tokens.data()}},
      {"attention_mask", {rt2::DataType::kInt64, all_dims, mask.data()}},
      {"position_ids", {rt2::DataType::kInt64, new_dims, positions.data()}},
  };
  std::vector<rt2::TensorView> inputs;
  for (const rt2::TensorInfo& input : model.inputs()) inputs.push_back(feeds.at(input.name));

  const rt2::Tensor logits = session.Run(inputs).at(0);
  if (logits.dtype != rt2::DataType::kFloat)
    throw std::runtime_error("the logits are not float32; compile with --output_type=FP32");
  const auto last = logits.values<float>().last(logits.dims.back());
  return std::ranges::max_element(last) - last.begin();
}

void Answer(const rt2::Model& model, rt2::Session& session, const Integers& prompt, int64_t stop,
            int limit) {
  constexpr size_t kPiece = 512;  // A run's memory grows with its tokens.
  int64_t token = stop;
  for (size_t at = 0; at < prompt.size(); at += kPiece) {
    const size_t count = std::min(kPiece, prompt.size() - at);
    token = NextToken(model, session, std::span(prompt).subspan(at, count));
  }
  for (int count = 0; count < limit && token != stop; ++count) {
    std::cout << token << ' ' << std::flush;
    token = NextToken(model, session, {&token, 1});
  }
  std::cout << '\n' << std::flush;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: chat MODEL.om STOP_TOKEN MAX_TOKENS");
  const rt2::Model model(argv[1]);
  rt2::Session session = model.OpenSession();
  Integers turns;  // The session's length before each.
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    const Integers prompt(std::istream_iterator<int64_t>(words), {});
    if (line == "/undo" && !turns.empty()) {
      session.Rewind(turns.back());
      turns.pop_back();
    } else if (line == "/reset") {
      session.Reset();
      turns.clear();
    } else if (!prompt.empty()) {
      turns.push_back(session.length());
      Answer(model, session, prompt, std::stoll(argv[2]), std::stoi(argv[3]));
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
