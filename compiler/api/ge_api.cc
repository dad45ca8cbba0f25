#include "compiler/api/ge_api.h"

#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

struct GlobalOptions {
  std::mutex mutex;
  std::optional<GeOptions> engine;
  std::optional<GeOptions> builder;
};
using Scope = std::optional<GeOptions> GlobalOptions::*;

GlobalOptions& Globals() {
  static GlobalOptions globals;
  return globals;
}

thread_local std::string last_error;

template <class Body>
Status Guarded(Body body) {
  last_error.clear();
  try {
    body();
    return SUCCESS;
  } catch (const std::exception& error) {
    last_error = error.what();
    return FAILED;
  }
}

Status SetGlobals(Scope scope, const std::optional<GeOptions>& options) {
  return Guarded([&] {
    CompileOptions checked;
    if (options) SetOptions(checked, *options);
    const std::scoped_lock lock(Globals().mutex);
    Globals().*scope = options;
  });
}

CompileOptions WithGlobals(const GeOptions& build_options) {
  GlobalOptions& globals = Globals();
  const std::scoped_lock lock(globals.mutex);
  if (!globals.engine && !globals.builder) {
    throw Error(Code::kInvalidArgument,
                "call aclgrphBuildInitialize or GEInitializeV2 before building a model");
  }
  CompileOptions options;
  if (globals.engine) SetOptions(options, *globals.engine);
  if (globals.builder) SetOptions(options, *globals.builder);
  SetOptions(options, build_options);
  return options;
}

Status Build(const ModelSource& source, const GeOptions& build_options, ModelBufferData& model) {
  return Guarded([&] {
    const auto om =
        std::make_shared<CompiledOm>(CompileToMemory(source, WithGlobals(build_options)));
    model = {std::shared_ptr<uint8_t>(om, reinterpret_cast<uint8_t*>(om->bytes.data())),
             om->bytes.size(), om->files};
  });
}

}  // namespace

Status GEInitializeV2(const GeOptions& options) {
  return SetGlobals(&GlobalOptions::engine, options);
}
Status GEFinalizeV2() { return SetGlobals(&GlobalOptions::engine, std::nullopt); }

graphStatus aclgrphBuildInitialize(const GeOptions& global_options) {
  return SetGlobals(&GlobalOptions::builder, global_options);
}

void aclgrphBuildFinalize() { SetGlobals(&GlobalOptions::builder, std::nullopt); }

graphStatus aclgrphBuildModel(const Graph& graph, const GeOptions& build_options,
                              ModelBufferData& model) {
  return Build(&graph, build_options, model);
}

graphStatus aclgrphBuildModel(const OnnxFile& file, const GeOptions& build_options,
                              ModelBufferData& model) {
  return Build(file, build_options, model);
}

graphStatus aclgrphSaveModel(const std::string& output_file, const ModelBufferData& model) {
  return Guarded([&] {
    if (model.data == nullptr)
      throw Error(Code::kInvalidArgument, "the model is empty; build it first");
    SaveOm(std::as_bytes(std::span(model.data.get(), model.length)), model.files,
           output_file + ".om");
  });
}

AscendString GEGetErrorMsgV2() { return last_error; }

}  // namespace ge
