/* An ACL program that never touches device memory itself, so it runs on any device.
 * Usage: acl_device_memory MODEL.om, which computes y = 2 x + 1 for float32 [2, 3]. */
#include <acl/acl.h>
#include <stdio.h>
#include <stdlib.h>

static void Ok(aclError status) {
  if (status == ACL_SUCCESS) return;
  printf("%s\n", aclGetRecentErrMsg());
  exit(1);
}

static aclmdlDataset* DatasetOf(void* memory, size_t bytes) {
  aclmdlDataset* dataset = aclmdlCreateDataset();
  Ok(aclmdlAddDatasetBuffer(dataset, aclCreateDataBuffer(memory, bytes)));
  return dataset;
}

static void Print(const void* on_device) {
  float y[6];
  Ok(aclrtMemcpy(y, sizeof y, on_device, sizeof y, ACL_MEMCPY_DEVICE_TO_HOST));
  printf("%g %g\n", y[0], y[5]);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const float values[6] = {0, 1, 2, 3, 4, 5};
  const size_t bytes = sizeof values;
  aclrtRunMode mode = ACL_DEVICE;
  uint32_t model = 0;
  void *x = NULL, *y = NULL;
  Ok(aclInit(NULL));
  Ok(aclrtSetDevice(0));
  Ok(aclrtGetRunMode(&mode));
  printf("%s as %s\n", aclrtGetSocName(), mode == ACL_HOST ? "host" : "device");
  Ok(aclmdlLoadFromFile(argv[1], &model));
  Ok(aclrtMalloc(&x, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  Ok(aclrtMalloc(&y, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  aclmdlDataset* inputs = DatasetOf(x, bytes);
  aclmdlDataset* outputs = DatasetOf(y, bytes);

  Ok(aclrtMemset(x, bytes, 0, bytes));
  Ok(aclmdlExecute(model, inputs, outputs));
  Print(y);

  aclrtStream stream = NULL;
  Ok(aclrtCreateStream(&stream));
  Ok(aclrtMemcpyAsync(x, bytes, values, bytes, ACL_MEMCPY_HOST_TO_DEVICE, stream));
  for (int i = 0; i < 3; ++i) {
    Ok(aclmdlExecuteAsync(model, inputs, outputs, stream));
    Ok(aclrtMemcpyAsync(x, bytes, y, bytes, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
  }
  Ok(aclrtSynchronizeStream(stream));
  Print(y);

  /* One buffer as both, and then one that the runtime allocates. */
  Ok(aclmdlExecute(model, inputs, inputs));
  aclmdlDataset* allocated = DatasetOf(NULL, 0);
  Ok(aclmdlExecute(model, inputs, allocated));
  void* made = aclGetDataBufferAddr(aclmdlGetDatasetBuffer(allocated, 0));
  Print(made);

  Ok(aclrtFree(made));
  Ok(aclrtFree(x));
  Ok(aclrtFree(y));
  Ok(aclrtDestroyStream(stream));
  Ok(aclmdlUnload(model));
  Ok(aclrtResetDevice(0));
  Ok(aclFinalize());
  return 0;
}
