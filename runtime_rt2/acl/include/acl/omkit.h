/* What omkit adds to ACL. acl.h does not include it. */
#ifndef ACL_OMKIT_H_
#define ACL_OMKIT_H_

#include "acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each text ends in a zero that its length does not count, and may hold any bytes before that. */
typedef struct omkitMetadataEntry {
  const char* name;
  size_t nameLength;
  const char* value;
  size_t valueLength;
} omkitMetadataEntry;

/* Lists what the ONNX file said about the model: those of "producer_name", "producer_version",
 * "domain", "description", "graph_name", "graph_description" and "version" that are set, and
 * "custom.KEY" for each of its metadata_props. The list is valid until the model is unloaded. */
ACL_FUNC_VISIBILITY aclError omkitMdlGetMetadata(uint32_t modelId,
                                                 const omkitMetadataEntry** entries, size_t* count);

/* For bindings to languages that collect garbage. The tasks of all streams are numbered in the
 * order in which they are queued, and the first call gives the latest number. The second calls
 * release(object), at once or on a stream's thread, when the tasks that were queued between `since`
 * and now have ended. `release` must not wait, or call this library. */
ACL_FUNC_VISIBILITY uint64_t omkitRtLastTask(void);
ACL_FUNC_VISIBILITY aclError omkitRtReleaseAfterTasks(uint64_t since, aclrtCallback release,
                                                      void* object);
/* For a language whose threads have stopped: from now on, no callback blocks its stream. */
ACL_FUNC_VISIBILITY void omkitRtStopWaitingForCallbacks(void);

#ifdef __cplusplus
}
#endif

#endif
