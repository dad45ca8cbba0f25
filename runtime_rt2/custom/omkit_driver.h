/* Drivers for NPUs. A driver loads and runs the code that its target compiled for a part of a
 * model. It links nothing of omkit.
 *
 *   cc -O2 -shared -fPIC acme.c -o libomkit_driver_acme.so
 *   RT2_DRIVER_PATH=$PWD omrun m.om --device=acme
 *
 * Errors. A function returns null, or else a message with the cause and the remedy. The message
 * must stay valid until the thread's next call. No exception may leave a function.
 *
 * Threads. Any thread may make any call. `open`, `load` and `unload` never overlap one another.
 * `run` may overlap any call that is about another part.
 */
#ifndef OMKIT_DRIVER_H_
#define OMKIT_DRIVER_H_

#include <stddef.h>
#include <stdint.h>

#include "omkit_op.h" /* OmkitTensor and the element types */

#ifdef __cplusplus
extern "C" {
#endif

/* It rises with any change to the layouts or the rules in this file. */
enum { OMKIT_DRIVER_VERSION = 1 };

struct OmkitPart {
  /* The runtime sets these. They stay valid until `unload` returns, and so does this struct. */
  const void* code; /* What the target returned. Read-only, and aligned to 64 bytes. */
  size_t code_size;
  const char* chip; /* The --soc_version that it was compiled for. */

  /* `load` sets these, which begin as zero. The tensors are those that the code takes and gives, in
   * order, with no data. The runtime refuses a model whose own differ, so `run` need not check. */
  void* state;
  const struct OmkitTensor* inputs;
  const struct OmkitTensor* outputs;
  int32_t input_count;
  int32_t output_count;
};

struct OmkitDriver {
  uint32_t version; /* OMKIT_DRIVER_VERSION. It is the first field in every version. */

  /* What `run` needs of a tensor's address, in bytes: a power of two up to 4096, or 0 for no more
   * than its element type does. The runtime copies a tensor only if it lies otherwise. */
  uint32_t alignment;

  /* If 0, the runs of one part take turns. */
  uint32_t concurrent_runs;

  /* Finds the vendor's libraries and the hardware, and may name the latter in a text that lasts.
   * It comes before all else, and is called again only if it failed. It may be null. */
  const char* (*open)(const char** hardware);

  /* The file's checksum has been verified, but the code may be from another version of the target.
   * After a failure, `unload` is not called. */
  const char* (*load)(struct OmkitPart* part);

  /* Fills the outputs, and returns when they are complete. Each address is that of a dense,
   * row-major tensor in the host's memory, and is valid only during the call. */
  const char* (*run)(const struct OmkitPart* part, const void* const* inputs, void* const* outputs);

  /* It may be null. Parts that are still loaded when the process ends may not be unloaded. */
  void (*unload)(struct OmkitPart* part);
};

/* The library defines this. */
__attribute__((visibility("default"))) extern const struct OmkitDriver omkit_driver;

#ifdef __cplusplus
}
#else
typedef struct OmkitPart OmkitPart;
typedef struct OmkitDriver OmkitDriver;
#endif

#endif /* OMKIT_DRIVER_H_ */
