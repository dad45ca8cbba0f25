#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/custom/omkit_op.h"

namespace rt2 {

// A shared library of native ops, loaded from memory. Loading it runs its code.
class OpLibrary {
 public:
  // Throws Error(kPluginFailed).
  explicit OpLibrary(std::span<const std::byte> file);
  OpLibrary(const OpLibrary&) = delete;
  OpLibrary& operator=(const OpLibrary&) = delete;
  ~OpLibrary();

  std::span<const OmkitOp> ops() const { return ops_; }
  const OmkitOp* Find(std::string_view type) const;  // Null if there is none.

 private:
  OpLibrary() = default;
  void Open(std::span<const std::byte> file);

  int descriptor_ = -1;
  void* handle_ = nullptr;
  std::span<const OmkitOp> ops_;
};

// Returns what the function refused the call with, or "". An exception counts as a refusal.
std::string CallOp(const char* (*function)(OmkitCall*), OmkitCall& call);

// Throws Error(kLimitExceeded) for a rank above OMKIT_MAX_RANK.
OmkitTensor ToOmkitTensor(DataType dtype, std::span<const int64_t> dims, const void* data);

}  // namespace rt2
