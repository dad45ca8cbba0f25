/* Runs a model of fixed shapes through the ACL API, on inputs filled with ones. */
#include <acl/acl.h>
#include <stdio.h>
#include <stdlib.h>

static void Check(aclError status) {
  if (status == ACL_SUCCESS) return;
  fprintf(stderr, "error %d: %s\n", status, aclGetRecentErrMsg());
  exit(1);
}

static void* AddBuffer(aclmdlDataset* dataset, size_t bytes) {
  void* memory = NULL;
  Check(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  Check(aclmdlAddDatasetBuffer(dataset, aclCreateDataBuffer(memory, bytes)));
  return memory;
}

static void Destroy(aclmdlDataset* dataset) {
  for (size_t i = 0; i < aclmdlGetDatasetNumBuffers(dataset); ++i) {
    aclDataBuffer* buffer = aclmdlGetDatasetBuffer(dataset, i);
    Check(aclrtFree(aclGetDataBufferAddr(buffer)));
    Check(aclDestroyDataBuffer(buffer));
  }
  Check(aclmdlDestroyDataset(dataset));
}

int main(int argc, char** argv) {
  uint32_t model = 0;
  Check(aclInit(NULL));
  Check(aclrtSetDevice(0));
  Check(aclmdlLoadFromFile(argc > 1 ? argv[1] : "model.om", &model));
  aclmdlDesc* desc = aclmdlCreateDesc();
  Check(aclmdlGetDesc(desc, model));

  aclmdlDataset* inputs = aclmdlCreateDataset();
  aclmdlDataset* outputs = aclmdlCreateDataset();
  const size_t input_bytes = aclmdlGetInputSizeByIndex(desc, 0);
  float* x = AddBuffer(inputs, input_bytes);
  const float* y = AddBuffer(outputs, aclmdlGetOutputSizeByIndex(desc, 0));
  for (size_t i = 0; i < input_bytes / sizeof *x; ++i) x[i] = 1;

  Check(aclmdlExecute(model, inputs, outputs));
  printf("%s begins with %g\n", aclmdlGetOutputNameByIndex(desc, 0), y[0]);

  Destroy(inputs);
  Destroy(outputs);
  Check(aclmdlDestroyDesc(desc));
  Check(aclmdlUnload(model));
  Check(aclrtResetDevice(0));
  Check(aclFinalize());
  return 0;
}
