#include "compiler/partition/device_runs.h"

#include <chrono>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include "cache/base/child_process.h"
#include "cache/base/system.h"
#include "compiler/lowering/evaluate.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/npu/driver.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Results = std::vector<std::string>;

// The numbers of a child's messages. An error's has its code added.
enum Message : uint8_t { kNextResult, kMoreOfResult, kError };

void SendResults(const std::function<Results()>& work, const cache::Channel& send) {
  try {
    for (const std::string_view result : work()) {
      send(kNextResult, "");
      for (size_t at = 0; at < result.size(); at += cache::kLargestPiece)
        send(kMoreOfResult, result.substr(at, cache::kLargestPiece));
    }
  } catch (const Error& error) {
    send(kError + static_cast<int64_t>(error.code()),
         std::string_view(error.what()).substr(0, cache::kLargestPiece));
  }
}

Results Isolated(const TargetDescription& target, const std::string& doing,
                 const std::function<Results()>& work) {
  if (rt2::Driver::IsOpen(target.device)) return work();
  Results results;
  std::optional<Error> failure;
  const auto receive = [&](int64_t number, std::string_view message) {
    if (number >= kError) {
      failure = Error(static_cast<Code>(number - kError), "{}", message);
    } else {
      (number == kNextResult ? results.emplace_back() : results.back()) += message;
    }
  };
  const auto start = std::chrono::steady_clock::now();
  const auto milliseconds_to_wait = [&] {
    rt2::ThrowIfInterrupted();
    if (std::chrono::steady_clock::now() - start < std::chrono::duration<double>(target.timeout))
      return 50;
    throw Error(Code::kLimitExceeded,
                "it was stopped after {:g} s; if it needs longer, raise "
                "--target_option=timeout=SECONDS",
                target.timeout);
  };
  try {
    cache::InChildProcess([&](const cache::Channel& send) { SendResults(work, send); }, receive,
                          milliseconds_to_wait);
  } catch (const Error& error) {
    throw Error(Code::kPluginFailed,
                "the device '{0}' failed in {1}: {2}. Without --verify the OM is written, and "
                "'omrun --device={0}' shows what the driver prints. If one op is the cause, leave "
                "it on the CPU with --target_option=cpu_ops=TYPE",
                target.device, doing, error.what());
  }
  if (failure) throw *failure;
  return results;
}

std::string TextOf(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

rt2::Model LoadOwnOm(std::span<const std::byte> om, const std::string& device) {
  return rt2::Model::FromMemory(
      om, {.device = device, .allow_embedded_code = true, .allow_python_runtime = true});
}

std::string HardwareOf(const TargetDescription& target) {
  const auto open = [&] { return Results{rt2::Driver::Open(target.device).hardware()}; };
  return Isolated(target, "opening", open).at(0);
}

std::vector<Tensor> RunOnDevice(const TargetDescription& target, const std::string& subject,
                                std::span<const std::byte> om, std::span<const Tensor> inputs) {
  // For each tensor, its shape followed by its type, and then its elements.
  const Results results = Isolated(target, "running " + subject, [&] {
    Results fields;
    for (const Tensor& output : Evaluate(LoadOwnOm(om, target.device), inputs)) {
      std::vector<int64_t> head = output.shape();
      head.push_back(static_cast<int64_t>(output.dtype()));
      fields.push_back(TextOf(std::as_bytes(std::span(head))));
      fields.push_back(TextOf(output.bytes()));
    }
    return fields;
  });
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < results.size(); i += 2) {
    std::vector<int64_t> head(results[i].size() / sizeof(int64_t));
    std::memcpy(head.data(), results[i].data(), results[i].size());
    const auto dtype = static_cast<DataType>(head.back());
    head.pop_back();
    const std::span bytes = std::as_bytes(std::span(results[i + 1]));
    outputs.emplace_back(dtype, std::move(head), std::vector(bytes.begin(), bytes.end()));
  }
  return outputs;
}

}  // namespace ge
