#include "compiler/budget/measure.h"

#include <cmath>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>
#include <system_error>

#include "compiler/plugins/discovery.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Outputs may be large, so float32 is read in place.
template <class Visitor>
auto WithNumbers(const Tensor& first, const Tensor& second, const Visitor& visit) {
  if (first.dtype() != DataType::kFloat)
    return visit(first.ToFloats().data(), second.ToFloats().data());
  return visit(reinterpret_cast<const float*>(first.Aligned().bytes().data()),
               reinterpret_cast<const float*>(second.Aligned().bytes().data()));
}

double WidthOf(const Interval& own, const Interval& usual) {
  if (own.high > own.low) return own.high - own.low;
  if (usual.high > usual.low) return usual.high - usual.low;
  return own.empty() ? 0 : std::abs(own.high);
}

}  // namespace

Interval FiniteRange(const Tensor& tensor) {
  return WithNumbers(tensor, tensor, [count = tensor.count()](const auto* x, const auto* /*same*/) {
    Interval range;
    for (int64_t i = 0; i < count; ++i) {
      if (x[i] < range.low && x[i] > -kInfinity && x[i] < kInfinity) range.low = x[i];
      if (x[i] > range.high && x[i] > -kInfinity && x[i] < kInfinity) range.high = x[i];
    }
    return range;
  });
}

Difference Compare(const Tensor& expected, const Tensor& actual, const Interval& usual) {
  if (expected == actual) return {};
  constexpr Difference kUnbounded = {kInfinity, 1};
  if (expected.shape() != actual.shape() || !IsFloat(expected.dtype())) return kUnbounded;
  const int64_t count = expected.count();
  const Difference sums = WithNumbers(expected, actual, [&](const auto* own, const auto* other) {
    Difference found;
    for (int64_t i = 0; i < count; ++i) {
      const double gap = own[i] > other[i] ? double{own[i]} - other[i] : double{other[i]} - own[i];
      if (gap < kInfinity) {
        if (gap > found.greatest) found.greatest = gap;
        found.mean_square += gap * gap;
      } else if (own[i] != other[i] && !(std::isnan(own[i]) && std::isnan(other[i]))) {
        return kUnbounded;
      }
    }
    return found;
  });
  if (sums.greatest == 0) return {};
  const double width = WidthOf(FiniteRange(expected), usual);
  if (sums.greatest == kInfinity || width == 0) return kUnbounded;
  return {sums.greatest / width, std::min(sums.mean_square / count / width / width, 1.0)};
}

UserMeasure::UserMeasure(const std::string& flag) {
  constexpr std::string_view kSuffix = ".py:";
  const size_t cut = flag.rfind(kSuffix);
  const std::vector<std::string> words =
      rt2::Split(cut != std::string::npos ? flag.substr(cut + kSuffix.size()) : "", ':');
  averages_ = words.size() == 2 && words[1] == "mean";
  if (words.size() != (averages_ ? 2 : 1) || words[0].empty()) {
    throw Error(Code::kInvalidArgument,
                "--error_measure={}: it must be FILE.py:FUNCTION or FILE.py:FUNCTION:mean", flag);
  }
  function_ = words[0];
  const std::string file = flag.substr(0, cut + kSuffix.size() - 1);
  if (std::error_code absent; !std::filesystem::is_regular_file(file, absent))
    throw Error(Code::kIo, "--error_measure: there is no file {}", file);
  plugin_.path = PluginsOnPath(file, "--error_measure", /*skip_unusable=*/false).at(0);
}

// python/ge/_measure.py reads this request: a line of JSON, and then the tensors' bytes.
double UserMeasure::Call(PluginHost& host, std::span<const std::string> names,
                         const Outputs& expected, const Outputs& actual) const {
  nlohmann::json header = {{"plugin", plugin_.path}, {"function", function_}};
  std::string values;
  for (const auto& [key, outputs] : {std::pair("expected", &expected), {"actual", &actual}}) {
    for (size_t i = 0; i < names.size(); ++i) {
      const Tensor& output = (*outputs)[i];
      header[key].push_back({names[i], static_cast<int>(output.dtype()), output.shape()});
      values.append(reinterpret_cast<const char*>(output.bytes().data()), output.byte_size());
    }
  }
  const std::string answer =
      host.Query(plugin_, "the measure of error",
                 "measure " + header.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) +
                     '\n' + values);
  double error = kInfinity;
  if (answer.size() == sizeof(error)) std::memcpy(&error, answer.data(), sizeof(error));
  return error;
}

}  // namespace ge
