// Compiling and running. None of it holds the GIL while it works: plug-ins take it as they need it.
#include <map>
#include <vector>

#include "atc/atc.h"
#include "compiler/custom_ops/custom_ops.h"
#include "compiler/driver/compile.h"
#include "compiler/ops/inference.h"
#include "compiler/passes/replace.h"
#include "compiler/plugins/discovery.h"
#include "compiler/python/runtime_manager.h"
#include "compiler/verify/baseline.h"
#include "python/bridge/bindings.h"
#include "python/bridge/convert.h"
#include "python/bridge/graph_handle.h"
#include "python/gil/without_gil.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/format/bundle.h"
#include "runtime_rt2/format/loader.h"
#include "runtime_rt2/format/parts.h"
#include "runtime_rt2/model.h"

namespace ge::bridge {
namespace {

using gil::WithoutGil;

// Later maps override earlier ones, under whichever name they give an option.
using OptionMaps = std::vector<std::map<std::string, std::string>>;

CompileOptions ParseOptions(const OptionMaps& maps) {
  CompileOptions options;
  for (const auto& values : maps) SetOptions(options, values);
  return options;
}

CompiledOm Compile(const GraphHandle& handle, const OptionMaps& maps,
                   const std::vector<std::string>& sources) {
  CompileOptions options = ParseOptions(maps);
  for (const std::string& source : sources) options.files.Reads("the graph's source", source);
  const std::unique_ptr<Graph> graph = handle.graph().Clone();  // Other threads may edit theirs.
  return WithoutGil([&] { return CompileToMemory(graph.get(), options); });
}

void Save(const CompiledOm& om, const std::string& path) { SaveOm(om.bytes, om.files, path); }

using Bundle = std::vector<const CompiledOm*>;

void Write(const Bundle& bundle, const rt2::OmStream::Sink& sink) {
  std::vector<std::span<const std::byte>> oms;
  for (const CompiledOm* om : bundle) oms.emplace_back(om->bytes);
  rt2::WriteBundle(oms, sink);
}

size_t BundleSize(const Bundle& bundle) {
  size_t size = 0;
  Write(bundle, [&](std::span<const std::byte> bytes) { size += bytes.size(); });
  return size;
}

void SaveBundle(const Bundle& bundle, const std::string& path) {
  for (const CompiledOm* om : bundle) om->files.Renewed().Writes("the bundle", path);
  rt2::AtomicFile file(path);
  Write(bundle, [&](std::span<const std::byte> bytes) { file.Write(bytes); });
  file.Commit();
}

// That of the file's NPU parts, or else the default.
std::string DeviceFor(const CompiledOm& om) {
  const rt2::VerifiedPlan verified = rt2::LoadPlan(rt2::SplitOm(om.bytes));
  const std::vector<rt2::PartSummary> parts = rt2::PartsOf(*verified.plan);
  return parts.empty() ? "" : std::string(parts.front().device);
}

class Runner {
 public:
  // This process has just compiled the file, so any code in it is the caller's own.
  explicit Runner(const CompiledOm& om)
      : model_(WithoutGil([&] {
          return rt2::Model::FromMemory(
              om.bytes,
              {.device = DeviceFor(om), .allow_embedded_code = true, .allow_python_runtime = true});
        })) {}

  std::vector<Tensor> Run(std::vector<Tensor> inputs) const {
    std::vector<rt2::TensorView> views;
    for (Tensor& input : inputs) {
      input = input.Aligned();
      views.push_back({input.dtype(), input.shape(), input.bytes().data()});
    }
    std::vector<Tensor> outputs;
    for (const rt2::Tensor& output : WithoutGil([&] { return model_.Run(views); })) {
      outputs.emplace_back(output.dtype, output.dims,
                           std::span(output.data.get(), output.byte_size), output.data);
    }
    return outputs;
  }

 private:
  rt2::Model model_;
};

void Infer(const GraphHandle& handle) {
  if (PassContext* context = handle.context()) return context->rewriter().RefreshTypes();
  ResolveUntypedConsts(handle.graph());
  InferGraph(handle.graph());
}

// How the results differ; empty if they do not.
py::str CompareResults(const GraphHandle& before, const GraphHandle& after,
                       std::optional<double> tolerance) {
  std::unique_ptr<Graph> expected = before.InferredCopy();
  const std::unique_ptr<Graph> actual = after.InferredCopy();
  return ToStr(WithoutGil([&] {
    return Baseline(std::move(expected), {.tolerance = tolerance}).Compare(*actual).difference;
  }));
}

py::list OpPlugins() {
  py::list paths;
  for (const Plugin& plugin : PluginFiles(Plugin::Kind::kOps, ""))
    paths.append(PathToStr(plugin.path));
  return paths;
}

}  // namespace

void BindCompile(py::module_& module) {
  gil::ParkThreadsAtExit();
  module.def("publish_custom_ops", &PublishProgramOps).def("op_plugins", &OpPlugins);
  py::class_<CompiledOm>(module, "OmFile")
      .def(py::init(&Compile))
      .def("size", [](const CompiledOm& om) { return om.bytes.size(); })
      .def("save", &Save);
  py::class_<Runner>(module, "Runner").def(py::init<const CompiledOm&>()).def("run", &Runner::Run);
  module.def("check_options", [](const OptionMaps& maps) { ParseOptions(maps); })
      .def("bundle_size", &BundleSize)
      .def("save_bundle", &SaveBundle)
      .def("infer", &Infer)
      .def("compare_results", &CompareResults)
      .def("vouch_for_interpreter", &GePythonRuntimeManager::VouchForInterpreter)
      .def("atc_main", [](const std::vector<std::string>& words) {
        return WithoutGil([&] { return atc::Main(words); });
      });
}

}  // namespace ge::bridge
