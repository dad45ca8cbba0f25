/* The driver of an imaginary NPU, which can only apply Relu to float32 tensors. acme.py is its
 * target. A real driver passes the code, and each run's addresses, to its vendor's library. */
#include <omkit_driver.h>

/* What acme.py writes. The inputs' tensors come first, then the outputs', and then an int64 for
 * each output: the input that it is made from. */
typedef struct {
  int32_t input_count;
  int32_t output_count;
  OmkitTensor tensors[];
} Code;

static const int64_t* SourcesOf(const OmkitPart* part) {
  return (const int64_t*)(part->outputs + part->output_count);
}

static int64_t ElementCount(const OmkitTensor* tensor) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) count *= tensor->dims[axis];
  return count;
}

static const char* Open(const char** hardware) {
  *hardware = "an imaginary NPU";
  return NULL;
}

static const char* Load(OmkitPart* part) {
  const Code* code = part->code;
  if (part->code_size < sizeof *code) return "it is too short";
  const size_t inputs = (uint32_t)code->input_count;
  const size_t outputs = (uint32_t)code->output_count;
  const size_t tensor_bytes = (inputs + outputs) * sizeof(OmkitTensor);
  if (part->code_size != sizeof *code + tensor_bytes + outputs * sizeof(int64_t))
    return "it has the wrong size";
  part->input_count = code->input_count;
  part->output_count = code->output_count;
  part->inputs = code->tensors;
  part->outputs = code->tensors + inputs;
  return NULL;
}

static const char* Run(const OmkitPart* part, const void* const* inputs, void* const* outputs) {
  for (int32_t output = 0; output < part->output_count; ++output) {
    const float* x = inputs[SourcesOf(part)[output]];
    float* y = outputs[output];
    const int64_t count = ElementCount(&part->outputs[output]);
    for (int64_t i = 0; i < count; ++i) y[i] = x[i] < 0 ? 0 : x[i];
  }
  return NULL;
}

const OmkitDriver omkit_driver = {
    .version = OMKIT_DRIVER_VERSION, .concurrent_runs = 1, .open = Open, .load = Load, .run = Run};
