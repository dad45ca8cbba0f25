// Huawei's libascendcl. Ours has the same file name, soname and symbols, and the program may be
// linked to it. So this one is loaded by its path, and called only through its own addresses.
#pragma once

#include <acl/acl.h>

namespace rt2::drivers {

class Ascendcl {
  // These come first, as the functions' initialisers use them.
  void* library_;

  template <class Function>
  Function Find(const char* name) const {
    return reinterpret_cast<Function>(Address(name));
  }
  void* Address(const char* name) const;

 public:
  // The file that RT2_ASCENDCL names, or else CANN's. Only the first may be ours. Throws, with the
  // remedy, if there is none.
  Ascendcl();

  bool is_ours() const;
  // Throws unless the call succeeded.
  void Check(aclError status, const char* call) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): the name is being declared.
#define OMKIT_ACL_FUNCTION(name) const decltype(&::name) name = Find<decltype(&::name)>(#name)
  OMKIT_ACL_FUNCTION(aclInit);
  OMKIT_ACL_FUNCTION(aclGetRecentErrMsg);
  OMKIT_ACL_FUNCTION(aclDataTypeSize);
  OMKIT_ACL_FUNCTION(aclCreateDataBuffer);
  OMKIT_ACL_FUNCTION(aclDestroyDataBuffer);
  OMKIT_ACL_FUNCTION(aclrtGetSocName);
  OMKIT_ACL_FUNCTION(aclrtGetRunMode);
  OMKIT_ACL_FUNCTION(aclrtCreateContext);
  OMKIT_ACL_FUNCTION(aclrtGetCurrentContext);
  OMKIT_ACL_FUNCTION(aclrtSetCurrentContext);
  OMKIT_ACL_FUNCTION(aclrtMalloc);
  OMKIT_ACL_FUNCTION(aclrtFree);
  OMKIT_ACL_FUNCTION(aclrtMemcpy);
  OMKIT_ACL_FUNCTION(aclmdlLoadFromMem);
  OMKIT_ACL_FUNCTION(aclmdlUnload);
  OMKIT_ACL_FUNCTION(aclmdlExecute);
  OMKIT_ACL_FUNCTION(aclmdlCreateDesc);
  OMKIT_ACL_FUNCTION(aclmdlDestroyDesc);
  OMKIT_ACL_FUNCTION(aclmdlGetDesc);
  OMKIT_ACL_FUNCTION(aclmdlGetNumInputs);
  OMKIT_ACL_FUNCTION(aclmdlGetNumOutputs);
  OMKIT_ACL_FUNCTION(aclmdlGetInputDims);
  OMKIT_ACL_FUNCTION(aclmdlGetOutputDims);
  OMKIT_ACL_FUNCTION(aclmdlGetInputDataType);
  OMKIT_ACL_FUNCTION(aclmdlGetOutputDataType);
  OMKIT_ACL_FUNCTION(aclmdlGetInputSizeByIndex);
  OMKIT_ACL_FUNCTION(aclmdlGetOutputSizeByIndex);
  OMKIT_ACL_FUNCTION(aclmdlCreateDataset);
  OMKIT_ACL_FUNCTION(aclmdlDestroyDataset);
  OMKIT_ACL_FUNCTION(aclmdlAddDatasetBuffer);
#undef OMKIT_ACL_FUNCTION
};

}  // namespace rt2::drivers
