/* What omkit adds to ACL. acl.h does not include it. */
#ifndef ACL_OMKIT_H_
#define ACL_OMKIT_H_

#include "acl_base.h"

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

/* The tasks of all streams are numbered in the order in which they are queued. These give the
 * latest number, and whether that task and all before it have ended. A binding for a language that
 * collects garbage can tell from them when no task can touch an object any longer. */
ACL_FUNC_VISIBILITY uint64_t omkitRtLastTask(void);
ACL_FUNC_VISIBILITY int omkitRtHasFinished(uint64_t task);

#ifdef __cplusplus
}
#endif

#endif
