#include "runtime_rt2/omrun/report.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string_view>
#include <type_traits>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/base/text.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/executor/open_device.h"
#include "runtime_rt2/format/parts.h"
#include "runtime_rt2/npu/driver.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {
namespace {

struct Total {
  const StepRecord* first = nullptr;
  double calls = 0;
  double seconds = 0;
  double flops = 0;
};

// In order of first appearance.
template <class Key>
std::vector<Total> TotalsBy(std::span<const StepRecord> records, Key StepRecord::* key, int runs) {
  std::vector<Total> totals;
  std::map<Key, size_t> places;
  for (const StepRecord& record : records) {
    const auto [place, added] = places.try_emplace(record.*key, totals.size());
    if (added) totals.push_back({&record});
    Total& total = totals[place->second];
    total.calls += 1.0 / runs;
    total.seconds += record.seconds / runs;
    total.flops += record.flops / runs;
  }
  return totals;
}

std::string Figures(const Total& total, double all_seconds) {
  const std::string speed =
      total.flops > 0 ? Text("{:.1f}", total.flops / total.seconds / 1e9) : "";
  return Text("{:>10.2f} {:>5.1f}% {:>8} {:>6.0f}  {:<18}", total.seconds * 1e6,
              100 * total.seconds / all_seconds, speed, total.calls,
              Printable(total.first->kernel));
}

std::string HardwareOf(const Model& model) {
  const std::string& device = model.device();
  if (!PartsOf(model.plan()).empty()) return Driver::Open(device).hardware();
  if (device != "cpu" && !IsNpu(device)) return OpenDevice(device).hardware_name();
  return Text("{} threads, {}", model.threads(), Name(ActiveSimdTarget()));
}

}  // namespace

std::string Preview(const Tensor& tensor) {
  constexpr size_t kShown = 6;
  std::string text = Text("{}[{}]", Name(tensor.dtype), Join(tensor.dims));
  VisitElementType(tensor.dtype, [&]<class T>(T) {
    const std::span<T> elements = tensor.values<T>();
    if (!elements.empty()) text += " =";
    for (const T element : elements.first(std::min(elements.size(), kShown))) {
      text += Text(" {}", ValueOf(element));
    }
    if (elements.size() > kShown) text += " ...";
  });
  return text;
}

std::string BenchmarkSummary(std::vector<double> seconds, const Model& model) {
  std::ranges::sort(seconds);
  const auto percentile = [&](size_t percent) {
    return seconds[seconds.size() * percent / 100] * 1e3;
  };
  return Text("median {:.4g} ms, fastest {:.4g} ms, 90th percentile {:.4g} ms ({} runs, {})",
              percentile(50), percentile(0), percentile(90), seconds.size(), HardwareOf(model));
}

std::string ProfileTable(std::span<const StepRecord> records, int runs, const Model& model) {
  const std::string heading =
      Text("{:>10} {:>6} {:>8} {:>6}  {:<18}", "time (us)", "share", "GFLOP/s", "calls", "kernel");
  double all_seconds = 0;
  for (const StepRecord& record : records) all_seconds += record.seconds / runs;

  std::string table = heading + " shapes, and source nodes\n";
  for (const Total& step : TotalsBy(records, &StepRecord::step, runs)) {
    table += Text("{} {}  {}\n", Figures(step, all_seconds), Printable(step.first->shapes),
                  Printable(Join(step.first->nodes)));
  }
  std::vector<Total> kernels = TotalsBy(records, &StepRecord::kernel, runs);
  std::ranges::stable_sort(kernels, std::greater(), &Total::seconds);
  table += "\n" + heading + "\n";
  for (const Total& kernel : kernels) table += Figures(kernel, all_seconds) + "\n";
  return table + Text("{:>10.2f} in all steps (mean of {} runs, {})", all_seconds * 1e6, runs,
                      HardwareOf(model));
}

std::string ChromeTrace(std::span<const StepRecord> records) {
  const auto event = [](const StepRecord& record) {
    return Text(R"({{"name":{},"ph":"X","pid":0,"tid":0,"ts":{:.3f},"dur":{:.3f},)"
                R"("args":{{"shapes":{},"flops":{:.0f},"nodes":[{}]}}}})",
                JsonString(record.kernel), record.start_seconds * 1e6, record.seconds * 1e6,
                JsonString(record.shapes), record.flops, Join(record.nodes, ",", JsonString));
  };
  return Text("{{\"traceEvents\":[\n{}\n]}}\n", Join(records, ",\n", event));
}

}  // namespace rt2
