#include "compiler/targets/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

double NumberFrom(double least, const std::string& key, const std::string& value) {
  double number = -1;
  const char* end = value.data() + value.size();
  if (std::from_chars(value.data(), end, number).ptr != end || !std::isfinite(number) ||
      number < least) {
    throw rt2::Error(rt2::Code::kInvalidArgument,
                     "--target_option={}={}: it must be a number, of at least {}", key, value,
                     least);
  }
  return number;
}

}  // namespace

TargetSettings::TargetSettings(const std::map<std::string, std::string>& values) {
  constexpr double kMostJobs = 256;
  for (const auto& [key, value] : values) {
    if (key == "jobs") {
      jobs = static_cast<size_t>(std::min(NumberFrom(1, key, value), kMostJobs));
    } else if (key == "timeout") {
      timeout = NumberFrom(0.1, key, value);
    } else if (key == "call_cost") {
      call_cost = NumberFrom(0, key, value);
    } else if (key == "byte_cost") {
      byte_cost = NumberFrom(0, key, value);
    } else if (key == "cpu_ops") {
      for (const std::string& op : rt2::Split(value, ',')) cpu_ops.emplace_back(rt2::Trim(op));
    } else if (key == "keep") {
      keep = value;
    } else {
      others[key] = value;
    }
  }
}

std::vector<std::string> TargetSettings::Names() {
  return {"byte_cost", "call_cost", "cpu_ops", "jobs", "keep", "timeout"};
}

}  // namespace ge
