/* ACL programs, as users write them. Usage: acl_client SCENARIO MODEL.om
 *
 * Every model computes y = 2 x + 1 in float32. The program exits with 1 at the first surprise. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <acl/acl.h>
#include <acl/omkit.h>
#include <acl/ops/acl_dvpp.h>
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

static char bytes[1 << 16];

static size_t ReadBytes(const char* name) {
  FILE* file = fopen(name, "rb");
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  return size;
}

static int64_t OutputRows(void) {
  return aclGetTensorDescDim(aclmdlGetDatasetTensorDesc(outputs, 0), 0);
}

/* x is [2, 3]. */
static void Synchronous(void) {
  aclmdlIODims dims;
  size_t index = 9;
  EXPECT(aclmdlGetNumInputs(desc) == 1 && aclmdlGetNumOutputs(desc) == 1);
  EXPECT(aclmdlGetInputSizeByIndex(desc, 0) == 24 && aclmdlGetOutputSizeByIndex(desc, 0) == 24);
  EXPECT(aclmdlGetInputDataType(desc, 0) == ACL_FLOAT &&
         aclmdlGetOutputFormat(desc, 0) == ACL_FORMAT_NCHW);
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

  const size_t size = ReadBytes(path);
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

static void OtherLoads(void) {
  const size_t size = ReadBytes(path);
  size_t work = 0, weights = 0;
  void* memory = NULL;
  FAILS(aclmdlQuerySizeFromMem(bytes, size - 1, &work, &weights), ACL_ERROR_PARSE_MODEL,
        "truncated");
  OK(aclmdlQuerySizeFromMem(bytes, size, &work, &weights));
  OK(acldvppMalloc(&memory, work + weights));
  OK(aclmdlUnload(model));
  OK(aclmdlLoadFromMemWithMem(bytes, size, &model, memory, work, (char*)memory + work, weights));
  ExpectRunWrites(6);
  OK(acldvppFree(memory));

  const void* address = bytes;
  for (size_t type = ACL_MDL_LOAD_FROM_FILE; type <= ACL_MDL_LOAD_FROM_MEM_WITH_MEM; ++type) {
    aclmdlConfigHandle* config = aclmdlCreateConfigHandle();
    FAILS(aclmdlLoadWithConfig(config, &model), ACL_ERROR_INVALID_PARAM, "ACL_MDL_LOAD_TYPE_SIZET");
    FAILS(aclmdlSetConfigOpt(config, ACL_MDL_MEM_SIZET, &size, 4), ACL_ERROR_INVALID_PARAM, "8");
    OK(aclmdlSetConfigOpt(config, ACL_MDL_LOAD_TYPE_SIZET, &type, sizeof type));
    if (type < ACL_MDL_LOAD_FROM_MEM) {
      OK(aclmdlSetConfigOpt(config, ACL_MDL_PATH_PTR, (const void*)&path, sizeof path));
    } else {
      OK(aclmdlSetConfigOpt(config, ACL_MDL_MEM_ADDR_PTR, (const void*)&address, sizeof address));
      OK(aclmdlSetConfigOpt(config, ACL_MDL_MEM_SIZET, &size, sizeof size));
    }
    OK(aclmdlUnload(model));
    OK(aclmdlLoadWithConfig(config, &model));
    OK(aclmdlDestroyConfigHandle(config));
    ExpectRunWrites(6);
  }
}

static void Descriptions(void) {
  const int64_t any_rank = -2, dims[] = {2, 5};
  aclTensorDesc* tensor = aclCreateTensorDesc(ACL_COMPLEX64, 2, dims, ACL_FORMAT_NC);
  EXPECT(aclGetTensorDescSize(tensor) == 80 && aclGetTensorDescFormat(tensor) == 35);
  EXPECT(aclGetTensorDescDim(tensor, 1) == 5 && aclGetTensorDescDim(tensor, 2) == -1);
  aclSetTensorDescName(tensor, "z");
  EXPECT(strcmp(aclGetTensorDescName(tensor), "z") == 0);
  EXPECT(aclGetTensorDescByIndex(tensor, 0) == tensor && !aclGetTensorDescByIndex(tensor, 1));
  tensor = aclCreateTensorDesc(ACL_FLOAT8_E5M2, 1, &any_rank, ACL_FORMAT_ND);
  EXPECT(aclGetTensorDescNumDims(tensor) == ACL_UNKNOWN_RANK && aclGetTensorDescSize(tensor) == 0);
  size_t index = 0;
  FAILS(aclmdlGetInputIndexByName(desc, ACL_DYNAMIC_AIPP_NAME, &index), ACL_ERROR_INVALID_PARAM,
        "ascend_dynamic_aipp_data");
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

static void DoNothing(void* unused) { (void)unused; }

/* The stream goes no further until this thread calls aclrtProcessReport. */
static aclrtStream HeldStream(void) {
  aclrtStream stream = NULL;
  OK(aclrtCreateStream(&stream));
  OK(aclrtSubscribeReport(pthread_self(), stream));
  OK(aclrtLaunchCallback(DoNothing, NULL, ACL_CALLBACK_BLOCK, stream));
  return stream;
}

static void Events(void) {
  aclrtEvent start = NULL, done = NULL;
  aclrtEventStatus status = ACL_EVENT_STATUS_COMPLETE;
  aclrtEventRecordedStatus recorded = ACL_EVENT_RECORDED_STATUS_NOT_READY;
  float copy[6] = {0}, ms = -1;
  OK(aclrtCreateEventWithFlag(&start, ACL_EVENT_TIME_LINE));
  OK(aclrtCreateEvent(&done));
  OK(aclrtSynchronizeEvent(done));
  OK(aclrtRecordEvent(start, NULL));
  OK(aclrtSynchronizeEvent(start));

  aclrtStream stream = HeldStream();
  OK(aclmdlExecuteAsync(model, inputs, outputs, stream));
  OK(aclrtRecordEvent(done, stream));
  OK(aclrtStreamWaitEvent(NULL, done));
  OK(aclrtMemcpyAsync(copy, sizeof copy, y, sizeof copy, ACL_MEMCPY_DEVICE_TO_HOST, NULL));
  OK(aclrtMemsetAsync(y, sizeof copy, 0, sizeof copy, NULL));
  OK(aclrtQueryEvent(done, &status));
  EXPECT(status == ACL_EVENT_STATUS_NOT_READY);
  FAILS(aclrtEventElapsedTime(&ms, start, done), ACL_ERROR_RT_PARAM_INVALID, "no time yet");
  int child = 1;
  if (fork() == 0) _exit(aclrtSynchronizeEvent(done) != ACL_ERROR_GE_FAILURE);
  EXPECT(wait(&child) > 0 && child == 0);
  OK(aclrtProcessReport(-1));
  OK(aclrtSynchronizeStream(NULL));
  EXPECT(copy[5] == 11 && y[5] == 0);
  OK(aclrtQueryEventStatus(done, &recorded));
  OK(aclrtEventElapsedTime(&ms, start, done));
  EXPECT(recorded == ACL_EVENT_RECORDED_STATUS_COMPLETE && ms > 0);

  /* Whoever waits for a run that failed hears of it. */
  OK(aclUpdateDataBuffer(aclmdlGetDatasetBuffer(outputs, 0), y, 4));
  OK(aclmdlExecuteAsync(model, inputs, outputs, stream));
  OK(aclrtRecordEvent(done, stream));
  OK(aclrtStreamWaitEvent(NULL, done));
  FAILS(aclrtSynchronizeEvent(done), ACL_ERROR_MODEL_OUTPUT_NOT_MATCH, "needs 24 bytes");
  FAILS(aclrtSynchronizeStream(NULL), ACL_ERROR_MODEL_OUTPUT_NOT_MATCH, "needs 24 bytes");
  FAILS(aclrtDestroyStream(stream), ACL_ERROR_MODEL_OUTPUT_NOT_MATCH, "needs 24 bytes");
  OK(aclrtResetEvent(done, NULL));
  OK(aclrtSynchronizeEvent(done));
  OK(aclrtDestroyEvent(done));
  FAILS(aclrtRecordEvent(done, NULL), ACL_ERROR_RT_PARAM_INVALID, "event");
}

static void Timeouts(void) {
  aclrtEvent done = NULL;
  aclrtStreamStatus status = ACL_STREAM_STATUS_COMPLETE;
  aclrtStream stream = HeldStream(), idle = NULL;
  OK(aclrtCreateStreamWithConfig(&idle, 0, ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC));
  OK(aclrtCreateEvent(&done));
  OK(aclmdlExecuteAsync(model, inputs, outputs, stream));
  OK(aclrtRecordEvent(done, stream));
  OK(aclrtSynchronizeStreamWithTimeout(idle, 0));
  OK(aclUpdateDataBuffer(aclmdlGetDatasetBuffer(outputs, 0), y, 4));
  OK(aclmdlExecuteAsync(model, inputs, outputs, idle));
  do {
    OK(aclrtStreamQuery(idle, &status));
  } while (status != ACL_STREAM_STATUS_COMPLETE);
  FAILS(aclrtSynchronizeStreamWithTimeout(stream, 1), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "in time");
  FAILS(aclrtSynchronizeDeviceWithTimeout(1), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "in time");
  /* That has not used up the other stream's failure. */
  FAILS(aclrtSynchronizeStream(idle), ACL_ERROR_MODEL_OUTPUT_NOT_MATCH, "needs 24 bytes");
  FAILS(aclrtSynchronizeEventWithTimeout(done, 1), ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "in time");
  FAILS(aclrtSynchronizeStreamWithTimeout(stream, -2), ACL_ERROR_RT_PARAM_INVALID, "-1 for none");
  OK(aclrtStreamQuery(stream, &status));
  EXPECT(status == ACL_STREAM_STATUS_NOT_READY);
  OK(aclrtProcessReport(-1));
  OK(aclrtSynchronizeEventWithTimeout(done, INT32_MAX));
  OK(aclrtSynchronizeStreamWithTimeout(stream, INT32_MAX));
  OK(aclrtStreamQuery(stream, &status));
  EXPECT(status == ACL_STREAM_STATUS_COMPLETE);
  EXPECT(y[5] == 11);

  int32_t device = 0;
  OK(aclrtSetDevice(0));
  OK(aclrtResetDeviceForce(0));
  FAILS(aclrtGetDevice(&device), ACL_ERROR_RT_CONTEXT_NULL, "no context");
  OK(aclrtSetDevice(0));
}

static void Memory(void) {
  size_t unused = 0, total = 0;
  OK(aclrtGetMemInfo(ACL_HBM_MEM, &unused, &total));
  EXPECT(unused > 0 && unused <= total);

  void *padded = NULL, *cached = NULL;
  OK(aclrtMallocAlign32(&padded, 1, ACL_MEM_MALLOC_HUGE_FIRST));
  OK(aclrtMallocCached(&cached, 16, ACL_MEM_MALLOC_HUGE_FIRST));
  OK(aclrtMemcpy2d(cached, 8, x + 1, 20, 8, 2, ACL_MEMCPY_DEFAULT));
  OK(aclrtMemFlush(cached, 16));
  OK(aclrtMemcpy2dAsync(y, 12, cached, 8, 8, 2, ACL_MEMCPY_DEFAULT, NULL));
  OK(aclrtSynchronizeStream(NULL));
  OK(aclrtMemInvalidate(cached, 16));
  EXPECT(y[0] == 1 && y[1] == 2 && y[2] == 0 && y[3] == 6 && y[4] == 7 && y[5] == 0);
  FAILS(aclrtMemcpy2d(y, 4, x, 8, 8, 2, ACL_MEMCPY_DEFAULT), ACL_ERROR_INVALID_PARAM, "pitches");
  OK(aclrtFree(padded));
  OK(aclrtFree(cached));
}

/* A way out after an error often frees first, and destroys the stream last. */
static void EarlyFree(void) {
  const size_t size = (size_t)64 << 20; /* So large that freeing it unmaps it. */
  void* memory = NULL;
  OK(aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST));
  OK(aclrtMemcpy(memory, size, x, 24, ACL_MEMCPY_DEFAULT));
  OK(aclUpdateDataBuffer(aclmdlGetDatasetBuffer(inputs, 0), memory, size));
  aclrtStream stream = HeldStream();
  OK(aclmdlExecuteAsync(model, inputs, outputs, stream));
  OK(aclrtFree(memory));
  FAILS(aclrtFree(memory), ACL_ERROR_RT_PARAM_INVALID, "allocation");
  OK(aclrtProcessReport(-1));
  OK(aclrtDestroyStream(stream));
  EXPECT(y[5] == 11);
}

static size_t AddGearInput(void) {
  size_t index = 0;
  OK(aclmdlGetInputIndexByName(desc, ACL_DYNAMIC_TENSOR_NAME, &index));
  EXPECT(index == 1 && aclmdlGetNumInputs(desc) == 2);
  EXPECT(aclmdlGetInputDataType(desc, index) == ACL_INT32);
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

  /* Memory that a small gear has made serves the largest. */
  aclDataBuffer* buffer = aclmdlGetDatasetBuffer(outputs, 0);
  OK(aclUpdateDataBuffer(buffer, NULL, 5));
  OK(aclmdlExecute(model, inputs, outputs));
  EXPECT(aclGetDataBufferSizeV2(buffer) == 96 && OutputRows() == 4);
  OK(aclmdlSetDynamicBatchSize(model, inputs, index, 8));
  OK(aclmdlExecuteAsync(model, inputs, outputs, NULL));
  EXPECT(OutputRows() == 8);
  OK(aclrtSynchronizeStream(NULL));
  EXPECT(((float*)aclGetDataBufferAddr(buffer))[23] == 47);
  OK(aclrtFree(aclGetDataBufferAddr(buffer)));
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

/* The input is an NV12 image of 3 channels, with the gears (2, 4) and (4, 4). */
static void Nv12Gears(void) {
  const size_t index = AddGearInput();
  aclmdlHW sizes;
  aclmdlIODims dims;
  OK(aclmdlGetDynamicHW(desc, -1, &sizes));
  EXPECT(sizes.hw[0][0] == 2 && sizes.hw[1][0] == 4 && aclmdlGetInputSizeByIndex(desc, 0) == 24);
  OK(aclmdlSetDynamicHWSize(model, inputs, index, 2, 4));
  OK(aclmdlGetCurOutputDims(desc, 0, &dims));
  OK(aclrtMemset(x, 12, 5, 12));
  OK(aclmdlExecute(model, inputs, outputs));
  EXPECT(dims.dims[2] == 2 && y[23] == 11 && y[24] == 0);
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

/* x is [N, 3]. Each call describes its own run, though none has begun. */
static void DimsAhead(void) {
  aclmdlIODims dims;
  FAILS(aclmdlGetCurOutputDims(desc, 0, &dims), ACL_ERROR_API_NOT_SUPPORT,
        "aclmdlGetDatasetTensorDesc");
  aclrtStream stream = HeldStream();
  SetRows(7);
  OK(aclmdlExecuteAsync(model, inputs, outputs, stream));
  EXPECT(OutputRows() == 7);
  aclDataBuffer* buffer = aclmdlGetDatasetBuffer(outputs, 0);
  OK(aclUpdateDataBuffer(buffer, NULL, 1000));
  SetRows(2);
  OK(aclmdlExecuteAsync(model, inputs, outputs, stream));
  EXPECT(OutputRows() == 2 && aclGetDataBufferSizeV2(buffer) == 24 && y[20] == 0);
  OK(aclrtProcessReport(-1));
  OK(aclrtSynchronizeStream(stream));
  EXPECT(OutputRows() == 2 && y[20] == 41 && ((float*)aclGetDataBufferAddr(buffer))[5] == 11);
  OK(aclrtFree(aclGetDataBufferAddr(buffer)));
}

/* pair.om holds the model, and then y = -x. */
static void Bundle(void) {
  const uint32_t alone = model;
  uint32_t bundle = 0;
  size_t count = 0;
  FAILS(aclmdlLoadFromFile("pair.om", &bundle), ACL_ERROR_INVALID_PARAM,
        "aclmdlBundleLoadFromFile");
  FAILS(aclmdlBundleLoadFromFile(path, &bundle), ACL_ERROR_INVALID_PARAM, "aclmdlLoadFromFile");
  const size_t size = ReadBytes("pair.om");
  for (size_t cut = 0; cut < size; ++cut)
    EXPECT(aclmdlBundleLoadFromMem(bytes, cut, &bundle) == ACL_ERROR_PARSE_MODEL);
  FAILS(aclmdlBundleLoadFromMem(bytes, size + 1, &bundle), ACL_ERROR_PARSE_MODEL, "goes on");
  bytes[size - 9] ^= 1;
  FAILS(aclmdlBundleLoadFromMem(bytes, size, &bundle), ACL_ERROR_PARSE_MODEL, "checksum");
  bytes[size - 9] ^= 1;

  for (int from_file = 0; from_file < 2; ++from_file) {
    OK(from_file ? aclmdlBundleLoadFromFile("pair.om", &bundle)
                 : aclmdlBundleLoadFromMem(bytes, size, &bundle));
    OK(aclmdlBundleGetModelNum(bundle, &count));
    EXPECT(count == 2);
    OK(aclmdlBundleGetModelId(bundle, 0, &model));
    ExpectRunWrites(6);
    OK(aclmdlBundleGetModelId(bundle, 1, &model));
    OK(aclmdlExecute(model, inputs, outputs));
    EXPECT(y[5] == -5);
    FAILS(aclmdlBundleGetModelId(bundle, 2, &model), ACL_ERROR_INVALID_PARAM, "out of range");
    FAILS(aclmdlGetDesc(desc, bundle), ACL_ERROR_GE_EXEC_MODEL_ID_INVALID,
          "aclmdlBundleGetModelId");
    FAILS(aclmdlUnload(model), ACL_ERROR_INVALID_PARAM, "aclmdlBundleUnload");
    OK(aclmdlBundleUnload(bundle));
    FAILS(aclmdlExecute(model, inputs, outputs), ACL_ERROR_GE_EXEC_MODEL_ID_INVALID, "no model");
    FAILS(aclmdlBundleUnload(bundle), ACL_ERROR_INVALID_PARAM, "no bundle");
  }
  model = alone;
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

/* The factor and the term are inputs with a default. */
static void Defaults(void) {
  size_t index = 0;
  EXPECT(aclmdlGetNumInputs(desc) == 1);
  OK(aclmdlGetInputIndexByName(desc, "shift", &index));
  EXPECT(index == 2 && aclmdlGetInputSizeByIndex(desc, index) == sizeof(float));
  ExpectRunWrites(6);
  OK(aclmdlAddDatasetBuffer(inputs, aclCreateDataBuffer(NULL, 0)));
  ExpectRunWrites(6);
  *AddBuffer(inputs, sizeof(float)) = 10;
  OK(aclmdlExecute(model, inputs, outputs));
  EXPECT(y[5] == 2 * x[5] + 10);
  AddBuffer(inputs, sizeof(float));
  FAILS(aclmdlExecute(model, inputs, outputs), ACL_ERROR_MODEL_INPUT_NOT_MATCH, "4 buffers");
}

static const struct {
  const char* name;
  void (*run)(void);
} kScenarios[] = {
    {"synchronous", Synchronous},
    {"asynchronous", Asynchronous},
    {"batch_gears", BatchGears},
    {"image_gears", ImageGears},
    {"dims_gears", DimsGears},
    {"open_shapes", OpenShapes},
    {"ranged_shapes", RangedShapes},
    {"mistakes", Mistakes},
    {"forking", Forking},
    {"metadata", Metadata},
    {"other_loads", OtherLoads},
    {"descriptions", Descriptions},
    {"events", Events},
    {"timeouts", Timeouts},
    {"memory", Memory},
    {"early_free", EarlyFree},
    {"dims_ahead", DimsAhead},
    {"bundle", Bundle},
    {"defaults", Defaults},
    {"nv12_gears", Nv12Gears},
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
