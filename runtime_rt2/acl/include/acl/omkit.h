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

#ifdef __cplusplus
}
#endif

#endif
