// How the runtime gets the table of an op that runs in Python. libge_compiler defines these, and
// the runtime opens it only for a model that needs them.
#pragma once

#include "runtime_rt2/custom/omkit_op.h"

extern "C" {

// `description` is fb::Custom::python. Returns null or a message, as an op's functions do.
const char* omkit_open_python_op_v1(const char* description, const OmkitOp** op);
void omkit_close_python_op_v1(const OmkitOp* op);
}
