/* Programs include this header for the types in acl_base.h. There are no single-operator calls:
 * load the files that atc --singleop writes as models. */
#ifndef ACL_ACL_OP_H_
#define ACL_ACL_OP_H_

#include "acl_base.h"
#include "acl_rt.h"

#endif
