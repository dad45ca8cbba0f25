#include "runtime_rt2/acl/status.h"

#include <pthread.h>

#include <array>
#include <cstdio>
#include <new>
#include <utility>

namespace rt2::acl {
namespace {

// A fixed buffer, so that remembering cannot itself fail.
thread_local std::array<char, 4096> recent_message;
thread_local bool has_message = false;

// Or a child could inherit the lock from a thread that it does not have.
void Lock() { HandleMutex().lock(); }
void Unlock() { HandleMutex().unlock(); }
[[maybe_unused]] const int kForkHook = pthread_atfork(Lock, Unlock, Unlock);

aclError Remember(aclError status, const char* message) {
  std::snprintf(recent_message.data(), recent_message.size(), "%s", message);
  has_message = true;
  return status;
}

aclError StatusOf(Code code) {
  // clang-format off
  switch (code) {
    case Code::kInvalidArgument: return ACL_ERROR_INVALID_PARAM;
    case Code::kIo: return ACL_ERROR_GE_EXEC_MODEL_PATH_INVALID;
    case Code::kCorruptModel:
    case Code::kUnsupported: return ACL_ERROR_PARSE_MODEL;
    case Code::kShapeMismatch:
    case Code::kInvalidInput: return ACL_ERROR_MODEL_INPUT_NOT_MATCH;
    case Code::kOutOfMemory: return ACL_ERROR_RT_MEMORY_ALLOCATION;
    case Code::kInternal: return ACL_ERROR_INTERNAL_ERROR;
    default: return ACL_ERROR_GE_FAILURE;
  }
  // clang-format on
}

}  // namespace

aclError RememberException() noexcept {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return Remember(refusal.status(), refusal.what());
  } catch (const Error& error) {
    return Remember(StatusOf(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return Remember(ACL_ERROR_BAD_ALLOC, "out of host memory");
  } catch (const std::exception& error) {
    return Remember(ACL_ERROR_INTERNAL_ERROR, error.what());
  } catch (...) {
    return Remember(ACL_ERROR_INTERNAL_ERROR, "an exception of unknown type");
  }
}

std::mutex& HandleMutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace rt2::acl

const char* aclGetRecentErrMsg() {
  using namespace rt2::acl;
  return std::exchange(has_message, false) ? recent_message.data() : nullptr;
}
