#include "runtime_rt2/npu/loaded_part.h"

#include "runtime_rt2/base/error.h"

namespace rt2 {

LoadedPart::LoadedPart(Driver& driver, std::span<const std::byte> code, std::string_view chip)
    : driver_(driver), chip_(chip), part_{code.data(), code.size(), chip_.c_str()} {}

LoadedPart::~LoadedPart() {
  if (!loaded_ || driver_.table().unload == nullptr || driver_.inherited()) return;
  const std::unique_lock lock = driver_.Lock();
  if (const DriverCall call = driver_.Loading(); call.admitted()) driver_.table().unload(&part_);
}

const OmkitPart& LoadedPart::Load(std::string_view name) {
  if (loaded_) return part_;
  driver_.RefuseIfInherited();
  const std::unique_lock lock = driver_.Lock();
  if (loaded_) return part_;
  const DriverCall call = driver_.Loading();
  call.RequireAdmitted();
  part_ = {part_.code, part_.code_size, part_.chip};
  if (const char* failure = driver_.table().load(&part_)) {
    throw Error(Code::kPluginFailed,
                "the device '{}' cannot load the part '{}': {}; compile the model again, for this "
                "chip and with the version of the vendor's tools that is installed here",
                driver_.name(), name, failure);
  }
  loaded_ = true;
  return part_;
}

void LoadedPart::Run(std::string_view name, const void* const* inputs, void* const* outputs) {
  driver_.RefuseIfInherited();
  std::unique_lock turn(running_, std::defer_lock);
  if (driver_.table().concurrent_runs == 0) turn.lock();
  const DriverCall call = driver_.Running();
  call.RequireAdmitted();
  if (const char* failure = driver_.table().run(&part_, inputs, outputs)) {
    throw Error(Code::kPluginFailed, "the device '{}' failed to run the part '{}': {}",
                driver_.name(), name, failure);
  }
}

}  // namespace rt2
