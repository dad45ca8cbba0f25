/* ACL programs, as users write them. Usage: acl_client SCENARIO MODEL.om
 *
 * Every model computes y = 2 x + 1 in float32. The program exits with 1 at the first surprise. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <acl/acl.h>
#include <acl/omkit.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) Expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == ACL_SUCCESS)
#define FAILS(call, status, words) EXPECT((call) == (status) && strstr(aclGetRecentErrMsg(), words))

static void Expect(int holds, const char* text, int line) {
  if (holds) return;
  const char* message = aclGetRecentErrMsg();
  printf("line %d: %s\n%s\n", line, text, message != NULL ? message : "");
  exit(1);
}

enum { kRoom = 64 };

static const char* path;
static uint32_t model;
static aclmdlDesc* desc;
static aclmdlDataset *inputs, *outputs;
static float *x, *y;

static float* AddBuffer(aclmdlDataset* dataset, size_t bytes) {
  void* memory = NULL;
  OK(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_NORMAL_ONLY));
  OK(aclrtMemset(memory, bytes, 0, bytes));
  OK(aclmdlAddDatasetBuffer(dataset, aclCreateDataBuffer(memory, bytes)));
  return memory;
}

static void SetUp(void) {
  OK(aclInit(NULL));
  OK(aclrtSetDevice(0));
  OK(aclmdlLoadFromFile(path, &model));
  desc = aclmdlCreateDesc();
  OK(aclmdlGetDesc(desc, model));
  inputs = aclmdlCreateDataset();
  outputs = aclmdlCreateDataset();
  x = AddBuffer(inputs, kRoom * sizeof *x);
  y = AddBuffer(outputs, kRoom * sizeof *y);
  for (int i = 0; i < kRoom; ++i) x[i] = (float)i;
}

static void ExpectRunWrites(int count) {
  OK(aclrtMemset(y, kRoom * sizeof *y, 0, kRoom * sizeof *y));
  OK(aclmdlExecute(model, inputs, outputs));
  for (int i = 0; i < kRoom; ++i) EXPECT(y[i] == (i < count ? 2 * x[i] + 1 : 0));
}

/* x is [2, 3]. */
static void Synchronous(void) {
  aclmdlIODims dims;
  size_t index = 9;
  EXPECT(aclmdlGetNumInputs(desc) == 1 && aclmdlGetNumOutputs(desc) == 1);
  EXPECT(aclmdlGetInputSizeByIndex(desc, 0) == 24 && aclmdlGetOutputSizeByIndex(desc, 0) == 24);
  EXPECT(aclmdlGetInputDataType(desc, 0) == ACL_FLOAT &&
         aclmdlGetOutputFormat(desc, 0) == ACL_FORMAT_ND);
  OK(aclmdlGetInputDims(desc, 0, &dims));
  EXPECT(strcmp(dims.name, "x") == 0 && dims.dimCount == 2 && dims.dims[1] == 3);
  EXPECT(strcmp(aclmdlGetOutputNameByIndex(desc, 0), "shift:0:y") == 0);
  OK(aclmdlGetOutputIndexByName(desc, "shift:0:y", &index));
  EXPECT(index == 0 && aclFloat16ToFloat(aclFloatToFloat16(1.5F)) == 1.5F);
  ExpectRunWrites(6);

  size_t work = 0, weights = 0;
  OK(aclmdlQuerySize(path, &work, &weights));
  OK(aclmdlLoadFromFileWithMem(path, &model, AddBuffer(aclmdlCreateDataset(), work), work,
                               AddBuffer(aclmdlCreateDataset(), weights), weights));
  ExpectRunWrites(6);

  static char bytes[1 << 16];
  FILE* file = fopen(path, "rb");
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  const uint32_t from_file = model;
  OK(aclmdlLoadFromMem(bytes, size, &model));
  EXPECT(model > from_file);
  memset(bytes, 0, size);
  ExpectRunWrites(6);

  /* The output overlaps the input. */
  OK(aclUpdateDataBuffer(aclmdlGetDatasetBuffer(outputs, 0), x + 1, 24));
  OK(aclmdlExecute(model, inputs, outputs));
  for (int i = 0; i < 6; ++i) EXPECT(x[i + 1] == 2 * i + 1);
}

static atomic_int stop_reporting;
static pthread_t reporter;
static float seen[20];
static int callbacks;

static void* ProcessReports(void* unused) {
  while (!stop_reporting) aclrtProcessReport(10);
  return unused;
}

static void NoteOutput(void* place) {
  EXPECT(pthread_equal(pthread_self(), reporter));
  *(float*)place = y[0];
  ++callbacks;
}

static void Asynchronous(void) {
  aclrtContext context = NULL;
  aclrtStream stream = NULL;
  OK(aclrtCreateContext(&context, 0));
  OK(aclrtCreateStream(&stream));
  FAILS(aclrtLaunchCallback(NoteOutput, seen, ACL_CALLBACK_BLOCK, stream),
        ACL_ERROR_RT_PARAM_INVALID, "aclrtSubscribeReport");
  FAILS(aclrtProcessReport(1), ACL_ERROR_RT_REPORT_TIMEOUT, "no callback");
  pthread_create(&reporter, NULL, ProcessReports, NULL);
  OK(aclrtSubscribeReport(reporter, stream));
  for (int i = 0; i < 20; ++i) {
    OK(aclmdlExecuteAsync(model, inputs, outputs, stream));
    OK(aclrtLaunchCallback(NoteOutput, seen + i, ACL_CALLBACK_BLOCK, stream));
    OK(aclrtMemcpyAsync(x, 24, y, 24, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
  }
  OK(aclrtSynchronizeStream(stream));
  EXPECT(callbacks == 20);
  for (int i = 0; i < 20; ++i) EXPECT(seen[i] == (2 << i) - 1);
  OK(aclrtUnSubscribeReport(reporter, stream));
  stop_reporting = 1;
  pthread_join(reporter, NULL);

  /* A failure comes back once, from the next synchronisation. */
  OK(aclUpdateDataBuffer(aclmdlGetDatasetBuffer(outputs, 0), y, 4));
  OK(aclmdlExecuteAsync(model, inputs, outputs, NULL));
  FAILS(aclrtSynchronizeStream(NULL), ACL_ERROR_MODEL_OUTPUT_NOT_MATCH, "needs 24 bytes");
  OK(aclrtSynchronizeDevice());
  OK(aclrtDestroyStream(stream));
  OK(aclrtDestroyContext(context));
}

static size_t AddGearInput(void) {
  size_t index = 0;
  OK(aclmdlGetInputIndexByName(desc, ACL_DYNAMIC_TENSOR_NAME, &index));
  EXPECT(index == 1 && aclmdlGetNumInputs(desc) == 2);
  AddBuffer(inputs, aclmdlGetInputSizeByIndex(desc, index));
  return index;
}

/* x is [N, 3], with the gears 1, 8 and 4. */
static void BatchGears(void) {
  const size_t index = AddGearInput();
  aclmdlBatch batches;
  aclmdlIODims dims;
  OK(aclmdlGetDynamicBatch(desc, &batches));
  EXPECT(batches.batchCount == 3 && batches.batch[0] + batches.batch[1] + batches.batch[2] == 13);
  EXPECT(aclmdlGetInputSizeByIndex(desc, 0) == 96 && aclmdlGetOutputSizeByIndex(desc, 0) == 96);
  ExpectRunWrites(24);
  OK(aclmdlSetDynamicBatchSize(model, inputs, index, 4));
  ExpectRunWrites(12);
  OK(aclmdlGetCurOutputDims(desc, 0, &dims));
  EXPECT(dims.dimCount == 2 && dims.dims[0] == 4);
  FAILS(aclmdlSetDynamicBatchSize(model, inputs, index, 3), ACL_ERROR_GE_DYNAMIC_BATCH_SIZE_INVALID,
        "no gear (3)");
  FAILS(aclmdlSetDynamicHWSize(model, inputs, index, 2, 2), ACL_ERROR_MODEL_NOT_DYNAMIC,
        "--dynamic_image_size");
}

/* x is [1, 2, H, W], with the gears (2, 3) and (4, 5). */
static void ImageGears(void) {
  const size_t index = AddGearInput();
  aclmdlHW sizes;
  OK(aclmdlGetDynamicHW(desc, -1, &sizes));
  EXPECT(sizes.hwCount == 2 && sizes.hw[1][0] == 4 && sizes.hw[1][1] == 5);
  ExpectRunWrites(40);
  OK(aclmdlSetDynamicHWSize(model, inputs, index, 2, 3));
  ExpectRunWrites(12);
}

/* x is [A, 2, B], with the gears (1, 3) and (2, 5). */
static void DimsGears(void) {
  const size_t index = AddGearInput();
  size_t count = 0;
  aclmdlIODims gears[2];
  OK(aclmdlGetInputDynamicGearCount(desc, -1, &count));
  OK(aclmdlGetInputDynamicDims(desc, -1, gears, count));
  EXPECT(count == 2 && gears[0].dimCount == 3 && gears[0].dims[1] == 2 && gears[0].dims[2] == 3);
  OK(aclmdlSetInputDynamicDims(model, inputs, index, gears));
  ExpectRunWrites(6);
  FAILS(aclmdlGetInputDynamicDims(desc, -1, gears, 1), ACL_ERROR_INVALID_PARAM, "room for 1");
}

static void SetRows(int64_t rows) {
  const int64_t dims[] = {rows, 3};
  aclTensorDesc* shape = aclCreateTensorDesc(ACL_FLOAT, 2, dims, ACL_FORMAT_ND);
  OK(aclmdlSetDatasetTensorDesc(inputs, shape, 0));
  aclDestroyTensorDesc(shape);
}

/* x is [N, 3]. */
static void OpenShapes(void) {
  EXPECT(aclmdlGetInputSizeByIndex(desc, 0) == 0 && aclmdlGetOutputSizeByIndex(desc, 0) == 0);
  FAILS(aclmdlExecute(model, inputs, outputs), ACL_ERROR_MODEL_INPUT_NOT_MATCH,
        "aclmdlSetDatasetTensorDesc");
  for (int rows = 0; rows < 20; rows += 7) {
    int64_t size = -1;
    SetRows(rows);
    ExpectRunWrites(3 * rows);
    const aclTensorDesc* result = aclmdlGetDatasetTensorDesc(outputs, 0);
    OK(aclGetTensorDescDimV2(result, 0, &size));
    EXPECT(size == rows && aclGetTensorDescSize(result) == 12U * rows &&
           aclGetTensorDescType(result) == ACL_FLOAT);
  }
  aclDataBuffer* buffer = aclmdlGetDatasetBuffer(outputs, 0);
  OK(aclUpdateDataBuffer(buffer, NULL, 0));
  SetRows(5);
  OK(aclmdlExecute(model, inputs, outputs));
  EXPECT(aclGetDataBufferSizeV2(buffer) == 60 && ((float*)aclGetDataBufferAddr(buffer))[14] == 29);
  OK(aclrtFree(aclGetDataBufferAddr(buffer)));
}

/* x is [1~10, 3]. */
static void RangedShapes(void) {
  EXPECT(aclmdlGetInputSizeByIndex(desc, 0) == 120 && aclmdlGetOutputSizeByIndex(desc, 0) == 120);
  SetRows(10);
  ExpectRunWrites(30);
  SetRows(11);
  FAILS(aclmdlExecute(model, inputs, outputs), ACL_ERROR_MODEL_INPUT_NOT_MATCH, "float32[1~10, 3]");
}

/* x is [2, 3]. */
static void Mistakes(void) {
  uint32_t other = 0;
  void* memory = NULL;
  aclmdlIODims dims;
  FAILS(aclInit(NULL), ACL_ERROR_REPEAT_INITIALIZE, "already");
  EXPECT(aclGetRecentErrMsg() == NULL);
  FAILS(aclrtSetDevice(1), ACL_ERROR_RT_INVALID_DEVICEID, "no device 1");
  FAILS(aclmdlLoadFromFile("absent.om", &other), ACL_ERROR_GE_EXEC_MODEL_PATH_INVALID, "absent.om");
  FAILS(aclmdlLoadFromMem("IMOD....", 8, &other), ACL_ERROR_PARSE_MODEL, "Ascend");
  FAILS(aclmdlExecute(model + 1, inputs, outputs), ACL_ERROR_GE_EXEC_MODEL_ID_INVALID, "no model");
  FAILS(aclmdlExecute(model, NULL, outputs), ACL_ERROR_INVALID_PARAM, "dataset is NULL");
  FAILS(aclmdlExecute(model, (aclmdlDataset*)desc, outputs), ACL_ERROR_INVALID_PARAM, "dataset");
  FAILS(aclmdlExecute(model, aclmdlCreateDataset(), outputs), ACL_ERROR_MODEL_INPUT_NOT_MATCH,
        "expected 1");
  FAILS(aclmdlGetInputDims(desc, 1, &dims), ACL_ERROR_INVALID_PARAM, "out of range");
  FAILS(aclmdlGetInputDims(aclmdlCreateDesc(), 0, &dims), ACL_ERROR_INVALID_PARAM, "aclmdlGetDesc");
  FAILS(aclrtMemcpy(x, 4, y, 8, ACL_MEMCPY_DEFAULT), ACL_ERROR_INVALID_PARAM, "do not fit");
  FAILS(aclrtMalloc(&memory, (size_t)1 << 60, ACL_MEM_MALLOC_HUGE_FIRST),
        ACL_ERROR_RT_MEMORY_ALLOCATION, "out of memory");
  FAILS(aclrtFree(x + 1), ACL_ERROR_RT_PARAM_INVALID, "allocation");
  FAILS(aclrtSynchronizeStream(&other), ACL_ERROR_RT_PARAM_INVALID, "stream");

  aclDataBuffer* buffer = aclmdlGetDatasetBuffer(inputs, 0);
  OK(aclUpdateDataBuffer(buffer, x, 20));
  FAILS(aclmdlExecute(model, inputs, outputs), ACL_ERROR_MODEL_INPUT_NOT_MATCH, "needs 24 bytes");
  OK(aclUpdateDataBuffer(buffer, NULL, 24));
  FAILS(aclmdlExecute(model, inputs, outputs), ACL_ERROR_INVALID_PARAM, "null");
  OK(aclUpdateDataBuffer(buffer, x, 24));
  ExpectRunWrites(6);
  OK(aclDestroyDataBuffer(buffer));
  FAILS(aclmdlExecute(model, inputs, outputs), ACL_ERROR_INVALID_PARAM, "destroyed");

  OK(aclrtResetDevice(0));
  FAILS(aclrtMalloc(&memory, 4, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_CONTEXT_NULL,
        "aclrtSetDevice");
}

static void* KeepAsking(void* unused) {
  for (;;) aclmdlGetNumOutputs(desc);
  return unused;
}

/* The stream has a thread, and another thread is often inside a call. It still is at exit. */
static void Forking(void) {
  pthread_t asker;
  OK(aclmdlExecuteAsync(model, inputs, outputs, NULL));
  OK(aclrtSynchronizeStream(NULL));
  pthread_create(&asker, NULL, KeepAsking, NULL);
  for (int turn = 0; turn < 10; ++turn) {
    int status = 1;
    if (fork() == 0) {
      alarm(30);
      x[0] = 7;
      OK(aclmdlExecuteAsync(model, inputs, outputs, NULL));
      OK(aclrtSynchronizeStream(NULL));
      OK(aclrtResetDevice(0));
      exit(y[0] != 15);
    }
    EXPECT(wait(&status) > 0 && status == 0);
  }
  puts("forking passed");
  exit(0);
}

static void Metadata(void) {
  const omkitMetadataEntry* entries = NULL;
  size_t count = 0;
  OK(omkitMdlGetMetadata(model, &entries, &count));
  EXPECT(count == 2 && strcmp(entries[0].name, "graph_name") == 0);
  EXPECT(strcmp(entries[1].name, "custom.labels") == 0 && entries[1].nameLength == 13);
  EXPECT(entries[1].valueLength == 7 && memcmp(entries[1].value, "cat\0dog", 8) == 0);
  FAILS(omkitMdlGetMetadata(model, NULL, &count), ACL_ERROR_INVALID_PARAM, "entries");
  FAILS(omkitMdlGetMetadata(0, &entries, &count), ACL_ERROR_GE_EXEC_MODEL_ID_INVALID, "no model");
}

static const struct {
  const char* name;
  void (*run)(void);
} kScenarios[] = {
    {"synchronous", Synchronous},    {"asynchronous", Asynchronous}, {"batch_gears", BatchGears},
    {"image_gears", ImageGears},     {"dims_gears", DimsGears},      {"open_shapes", OpenShapes},
    {"ranged_shapes", RangedShapes}, {"mistakes", Mistakes},         {"forking", Forking},
    {"metadata", Metadata},
};

int main(int argc, char** argv) {
  EXPECT(argc == 3);
  path = argv[2];
  SetUp();
  for (size_t i = 0; i < sizeof kScenarios / sizeof *kScenarios; ++i) {
    if (strcmp(kScenarios[i].name, argv[1]) != 0) continue;
    kScenarios[i].run();
    printf("%s passed\n", argv[1]);
  }
  OK(aclmdlUnload(model));
  EXPECT(aclmdlGetNumOutputs(desc) == 1);
  OK(aclmdlDestroyDesc(desc));
  OK(aclrtResetDevice(0));
  OK(aclFinalize());
  FAILS(aclFinalize(), ACL_ERROR_REPEAT_FINALIZE, "already");
  return 0;
}
