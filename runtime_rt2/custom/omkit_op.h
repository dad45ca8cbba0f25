/* Custom ops in C or C++. This header is all that such a library needs: it links nothing of omkit.
 *
 *   cc -O2 -shared -fPIC ops.c -o ops.so
 *   atc --model=m.onnx --output=m --op_library=ops.so
 *
 * These layouts will not change. A later version gets an entry point of its own.
 */
#ifndef OMKIT_OP_H_
#define OMKIT_OP_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { OMKIT_MAX_RANK = 16, OMKIT_MAX_NAMES = 32 };

enum OmkitDataType {
  OMKIT_FLOAT32 = 0,
  OMKIT_FLOAT16 = 1,
  OMKIT_INT8 = 2,
  OMKIT_INT32 = 3,
  OMKIT_UINT8 = 4,
  OMKIT_INT16 = 6,
  OMKIT_UINT16 = 7,
  OMKIT_UINT32 = 8,
  OMKIT_INT64 = 9,
  OMKIT_UINT64 = 10,
  OMKIT_FLOAT64 = 11,
  OMKIT_BOOL = 12,
  OMKIT_BFLOAT16 = 27,
  OMKIT_ABSENT = 28 /* An optional input that the node does not have. */
};

/* Dense, row-major and aligned for its type. `data` may be null if there are no elements. */
struct OmkitTensor {
  int32_t dtype;
  int32_t rank;
  int64_t dims[OMKIT_MAX_RANK];
  void* data;
};

/* All in the order of the prototype. A dynamic input or output takes one place for each tensor.
 *
 * An attribute is a tensor too. An int or DataType is an int64 scalar, a float a float64 scalar and
 * a bool a bool scalar, and a list of them is a vector. A str is a uint8 vector that ends in 0, and
 * a List[str] is those one after another. A List[List[int]] gives each row after its length.
 */
struct OmkitCall {
  const struct OmkitOp* op;
  const struct OmkitTensor* inputs;
  const struct OmkitTensor* attrs;
  struct OmkitTensor* outputs;
  int32_t input_count;
  int32_t attr_count;
  int32_t output_count;
};

/* Both functions return null, or else a message that says why they refuse the call; it must stay
 * valid until the thread's next call. Several threads may call them at once. */
struct OmkitOp {
  const char* type;

  /* The prototype, left empty if Python has it. A port is "x", "bias?" (optional) or "parts*"
   * (dynamic). An attribute is "limit: int" or "threshold: float = 0.5", with a default in JSON. */
  const char* inputs[OMKIT_MAX_NAMES];
  const char* outputs[OMKIT_MAX_NAMES];
  const char* attrs[OMKIT_MAX_NAMES];

  /* Sets each output's dtype, rank and dims. It may be null if Python has the prototype.
   *
   * At compile time the inputs have no data, and an open size is -1. Give -1 for any size that
   * depends on either. If there is such a size, this is called again before each run, with all
   * sizes and data, and then gives the size or, if that is easier, the most that it can be. */
  const char* (*infer)(struct OmkitCall* call);

  /* Fills the outputs. It may lower a size that was -1 at compile time, and then lays the elements
   * out in the smaller shape. It may be null if Python has the implementation. */
  const char* (*run)(struct OmkitCall* call);
};

/* The library defines this. It returns an array that ends with an op whose type is null. */
__attribute__((visibility("default"))) const struct OmkitOp* omkit_ops_v1(void);

#ifdef __cplusplus
}
#else
typedef struct OmkitTensor OmkitTensor;
typedef struct OmkitCall OmkitCall;
typedef struct OmkitOp OmkitOp;
#endif

#endif /* OMKIT_OP_H_ */
