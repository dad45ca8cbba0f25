/* DVPP's allocator. Its image and video codecs are absent. */
#ifndef ACL_OPS_ACL_DVPP_H_
#define ACL_OPS_ACL_DVPP_H_

#include <acl/acl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The same memory as aclrtMalloc's. */
ACL_FUNC_VISIBILITY aclError acldvppMalloc(void** devPtr, size_t size);
ACL_FUNC_VISIBILITY aclError acldvppFree(void* devPtr);

#ifdef __cplusplus
}
#endif

#endif
