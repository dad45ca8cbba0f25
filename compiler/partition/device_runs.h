// Runs a vendor's driver in a child process, so that the compiler outlives its crash or hang, which
// is an Error(kPluginFailed). A program that has opened the device itself keeps these runs, as a
// driver does not survive fork.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/tensor.h"
#include "compiler/targets/target.h"
#include "runtime_rt2/model.h"

namespace ge {

// For a file that this compile made: its code is that of the plug-ins and the target which this
// process was told to use.
rt2::Model LoadOwnOm(std::span<const std::byte> om, const std::string& device);

std::string HardwareOf(const TargetDescription& target);  // Throws as Driver::Open does.

// `subject` names what the OM holds, for messages.
std::vector<Tensor> RunOnDevice(const TargetDescription& target, const std::string& subject,
                                std::span<const std::byte> om, std::span<const Tensor> inputs);

}  // namespace ge
