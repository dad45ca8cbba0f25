// The fallback for a device whose memory is not the host's: a step that runs on the CPU.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "runtime_rt2/device/device.h"

namespace rt2 {

// Run copies the operands to the host, runs the CPU's kernel there, and copies the outputs back. It
// waits for the stream, so it is not replayable.
class HostStep final : public Kernel {
 public:
  // `cpu` is a stream of the same plan on CpuDevice(). All four outlive this.
  HostStep(const fb::Plan& plan, const fb::Step& step, Stream& stream, Stream& cpu)
      : plan_(plan), step_(step), stream_(stream), cpu_(cpu) {}

  size_t Prepare(const StepShapes& shapes) override;
  void Run(const StepData& data) override;

  std::string_view name() const override { return name_; }
  double flops() const override { return kernel_->flops(); }

 private:
  const fb::Plan& plan_;
  const fb::Step& step_;
  Stream& stream_;
  Stream& cpu_;
  std::unique_ptr<Kernel> kernel_;  // Made by the first Prepare, which a device may never call.
  StepShapes shapes_;
  size_t scratch_bytes_ = 0;
  std::string name_;
};

}  // namespace rt2
