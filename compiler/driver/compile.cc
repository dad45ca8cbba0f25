#include "compiler/driver/compile.h"

#include <algorithm>
#include <exception>
#include <functional>
#include <memory>

#include "compiler/budget/error_budget.h"
#include "compiler/caching/caching_host.h"
#include "compiler/custom_ops/custom_ops.h"
#include "compiler/driver/compile_files.h"
#include "compiler/driver/core_graph.h"
#include "compiler/driver/default_inputs.h"
#include "compiler/driver/describe.h"
#include "compiler/driver/kept_nodes.h"
#include "compiler/driver/notes.h"
#include "compiler/driver/npu_build.h"
#include "compiler/driver/pass_executor.h"
#include "compiler/ir/metadata.h"
#include "compiler/lowering/om_writer.h"
#include "compiler/model_io/model_io.h"
#include "compiler/model_io/state_pairs.h"
#include "compiler/onnx/export/export.h"
#include "compiler/ops/inference.h"
#include "compiler/partition/fixed_graph.h"
#include "compiler/passes/replace.h"
#include "compiler/plugins/plugin_passes.h"
#include "compiler/serial/serial.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/file_room.h"

namespace ge {
namespace {

using rt2::Text;

bool HasOpenRank(const Graph& graph) {
  for (const Node* node : graph.Nodes()) {
    for (const Value* output : node->outputs()) {
      if (!output->type().known()) return true;
    }
    for (size_t index = 0; index < node->subgraph_count(); ++index) {
      if (HasOpenRank(node->subgraph(index))) return true;
    }
  }
  return false;
}

void SuggestState(const Graph& graph) {
  const std::string flag = SuggestedState(graph);
  if (flag.empty()) return;
  PrintLine(
      Text("Note: the model takes back what it gave in the run before. With --state=\"{}\", "
           "a session keeps that, and does not copy it in every run.",
           flag));
}

void NoteCopiedStates(const std::vector<std::string>& names) {
  if (names.empty()) return;
  PrintLine(
      Text("Note: the state '{}'{} is copied in every run, since the model does more than "
           "append to it.",
           names[0], names.size() > 1 ? Text(", like {} more,", names.size() - 1) : ""));
}

struct Plugins {
  const std::vector<Plugin>& found;
  CachingHost& host;
};

// `attempt` runs a second time if the cache misses.
void WithPlugins(const CompileOptions& options, const std::function<void(Plugins)>& attempt) {
  const std::vector<Plugin> found = FindPlugins(options, /*in_this_process=*/true);
  WithCachingHost(found, options.cache, [&](CachingHost& host) { attempt({found, host}); });
}

std::unique_ptr<Graph> GraphOf(const ModelSource& source) {
  if (const auto* file = std::get_if<GraphFile>(&source)) return LoadGraph(file->path);
  if (const auto* make = std::get_if<GraphMaker>(&source)) return (*make)();
  return std::get<const Graph*>(source)->Clone();
}

CustomOpOptions OpOptions(const CompileOptions& options) {
  return {.libraries = options.op_libraries,
          .allow_python_runtime = options.allow_python_runtime,
          .soc_version = options.soc_version};
}

// One compile. Its members are in the order in which they depend on each other.
class Compilation {
 public:
  Compilation(const ModelSource& source, const CompileOptions& options, Plugins plugins,
              bool builds = true)
      : source_(source),
        options_(options),
        log_(options.log),
        io_(options.io),
        plugins_(plugins.found),
        files_(FilesOfCompile(source, options, plugins_, builds)),
        host_(plugins.host),
        registrations_(host_.Load(plugins_)),
        custom_ops_(host_, plugins_, registrations_, OpOptions(options)),
        executor_(Passes(), options.passes, progress_) {
    if (!plugins_.empty()) host_.NoteCustomOps(custom_ops_.Signature());
    log_.Stage(Text("loaded {} plug-ins", plugins_.size()));
  }

  // Of several models that share their plug-ins, the last finishes for all.
  void Run(const rt2::OmStream::Sink& sink, bool is_last = true) {
    try {
      Build(sink);
    } catch (const std::exception& failure) {
      Finish(failure.what());
      throw;
    }
    if (is_last) Finish("");
  }

  std::vector<std::byte> RunToBytes(bool is_last = true) {
    std::vector<std::byte> om;
    Run([&](std::span<const std::byte> bytes) { om.insert(om.end(), bytes.begin(), bytes.end()); },
        is_last);
    return om;
  }

  const rt2::FileRoles& files() const { return files_; }

  std::string Describe() {
    const std::unique_ptr<Graph> graph = Import();
    InferGraph(*graph, OnError::kSkip);
    return GraphJson(*graph);
  }

  std::vector<NodeSupport> Survey() {
    return SurveyOnnx(std::get<OnnxFile>(source_).path, OnnxOptions());
  }

 private:
  void Finish(const std::string& failure) {
    executor_.NoteCache(host_.Finish());
    if (!files_.clashed()) executor_.WriteReports(failure);
  }

  PassRegistry Passes() const {
    PassRegistry registry;
    for (const std::string& library : options_.pass_libraries) registry.AddLibraries(library);
    for (size_t i = 0; i < plugins_.size(); ++i)
      AddPluginPasses(host_, plugins_[i], registrations_[i], registry);
    return registry;
  }

  ImportOptions OnnxOptions() {
    return {
        .input_shapes = io_.input_shapes(),
        .outputs = io_.out_nodes(),
        .custom_nodes = &custom_ops_,
        .on_external_file =
            [this](const std::string& path) { files_.Reads("the model's external data", path); },
        .on_note = [](const std::string& note) { PrintLine("Note: " + note); }};
  }

  std::unique_ptr<Graph> Import() {
    std::unique_ptr<Graph> graph;
    if (const auto* onnx = std::get_if<OnnxFile>(&source_)) {
      ImportOptions options = OnnxOptions();
      options.on_default = std::bind_front(&DefaultInputs::Note, &default_inputs_);
      graph = ImportOnnx(onnx->path, options);
    } else {
      graph = GraphOf(source_);
      ResolveUntypedConsts(*graph);
      io_.Select(*graph);
    }
    Verify(*graph);
    io_.ApplyGears(*graph);
    custom_ops_.FinishImport(*graph, io_.gears());
    log_.Stage(Text("imported {} nodes", graph->node_count()));
    return graph;
  }

  // `io` has not converted any graph yet.
  Defaults ChooseDefaults(const Graph& model, const ModelIo& io, const LoweringOptions& lowering,
                          bool can_prepare) {
    DefaultInputs::Stages stages = {.import = [&](const std::vector<std::string>& names) {
      ImportOptions options = OnnxOptions();
      options.on_external_file = nullptr;
      options.on_note = nullptr;
      options.fed_defaults = names;
      std::unique_ptr<Graph> graph = ImportOnnx(std::get<OnnxFile>(source_).path, options);
      ExchangeMetadata(*graph, {});
      ModelIo(io).ApplyGears(*graph);
      custom_ops_.FinishImport(*graph, std::nullopt);
      return graph;
    }};
    if (can_prepare) {
      stages.prepare = [&](Graph& graph) {
        executor_.RunUnreported(graph);
        ModelIo(io).AddConversions(graph);
      };
    }
    return default_inputs_.Choose(model, stages, lowering);
  }

  void Build(const rt2::OmStream::Sink& sink) {
    if (WantsNpu(options_.target)) npu_.emplace(options_, host_, progress_, executor_);
    progress_.Show("reading the model");
    const std::optional<ErrorBudget> budget =
        ErrorBudget::From(options_.budget, options_.precision_mode, !options_.target.name.empty());
    const std::unique_ptr<Graph> graph = Import();
    if (io_.States(*graph).empty()) SuggestState(*graph);
    // What a pass can see is part of its key in the cache, and a new version number should hit.
    const rt2::Metadata metadata = ExchangeMetadata(*graph, {});
    host_.NoteModel(*graph);
    KeptNodes kept(ReadPrecisionRequests(options_));
    kept.Find(*graph);
    executor_.Run(*graph);
    ExchangeMetadata(*graph, metadata);
    kept.Follow(*graph, executor_.report());
    log_.Stage(Text("ran the passes, leaving {} nodes", graph->node_count()));
    executor_.CheckRequiredFusions();
    if (npu_) RequireFixedSizes(*graph, io_.gears());
    progress_.Show("lowering and writing the model");
    // Converting moves the gears' axes, so each graph that --verify converts starts from a copy.
    const ModelIo unconverted = io_;
    const auto convert = [&](Graph& other) { ModelIo(unconverted).AddConversions(other); };
    io_.AddConversions(*graph);
    LoweringOptions lowering = {.rewrites_off = executor_.rewrites_off(),
                                .gears = io_.gears(),
                                .precision = options_.precision,
                                .narrow_storage = !options_.precision_mode.ends_with("fp32out"),
                                .kept_nodes = kept.names()};
    lowering.properties = io_.properties();
    if (!options_.soc_version.empty())
      lowering.properties.emplace_back("soc_version", options_.soc_version);
    defaults_ = ChooseDefaults(*graph, unconverted, lowering, !budget && !npu_);
    // The passes and lowering are judged first, so that the leeway of a budget or an NPU is not
    // theirs. A budget measures its own error. All of them feed the state as an input.
    std::vector<StatePair> states = io_.States(*graph);
    const bool verifies = options_.passes.verify.has_value();
    const bool verified = verifies && (budget || npu_ || !states.empty());
    if (verified)
      executor_.VerifyOm({OmBytes(*graph, lowering), lowering, options_.precision_mode, convert});
    if (budget) executor_.NoteBudget(budget->Spend(*graph, lowering, host_, progress_));
    if (npu_) gear_graphs_ = npu_->MakeParts(*graph, lowering.gears, kept.cpu_names());
    const bool verifies_file = verifies && (!verified || !gear_graphs_.empty());
    if (verifies_file && !states.empty())
      npu_->Verify(OmBytes(*graph, lowering, gear_graphs_), OmBytes(*graph, lowering));
    lowering.states = std::move(states);
    const OmSummary om = verifies_file && lowering.states.empty()
                             ? WriteVerifiedOm(*graph, lowering, convert, sink)
                             : Lower(*graph, lowering, sink);
    NoteCopiedStates(om.copied_states);
    log_.Stage(Text("wrote {} steps and {} bytes of weights", om.steps, om.weight_bytes));
    if (!options_.export_onnx.empty()) Export(*graph);
  }

  // How a node is written may depend on a rank that is open. The core graph has an If for each.
  void Export(const Graph& graph) const {
    try {
      return ExportOnnx(graph, options_.export_onnx);
    } catch (const rt2::Error&) {
      if (!HasOpenRank(graph)) throw;
    }
    const std::unique_ptr<Graph> core = CoreGraphOf(graph, {});
    ExchangeMetadata(*core, MetadataOf(graph));
    ExportOnnx(*core, options_.export_onnx);
  }

  OmSummary Lower(const Graph& graph, const LoweringOptions& lowering,
                  const rt2::OmStream::Sink& sink) {
    RewriteReporter reporter = executor_.ReporterFor(graph);
    return WriteOm(graph, lowering, sink, &reporter, gear_graphs_, defaults_);
  }

  // No byte reaches `sink` unless they all have passed.
  OmSummary WriteVerifiedOm(const Graph& graph, const LoweringOptions& lowering,
                            const std::function<void(Graph&)>& convert,
                            const rt2::OmStream::Sink& sink) {
    std::vector<std::byte> file;
    const OmSummary summary = Lower(graph, lowering, [&](std::span<const std::byte> bytes) {
      if (file.empty()) file.reserve(rt2::OmFileBytes(bytes));
      file.insert(file.end(), bytes.begin(), bytes.end());
    });
    if (gear_graphs_.empty()) {
      executor_.VerifyOm({file, lowering, options_.precision_mode, convert});
    } else {
      npu_->Verify(file, OmBytes(graph, lowering));
    }
    sink(file);
    return summary;
  }

  const ModelSource& source_;
  const CompileOptions& options_;
  Log log_;
  Progress progress_;
  ModelIo io_;
  const std::vector<Plugin>& plugins_;
  rt2::FileRoles files_;
  CachingHost& host_;
  std::vector<Registrations> registrations_;
  CustomOps custom_ops_;
  PassExecutor executor_;
  DefaultInputs default_inputs_;
  Defaults defaults_;
  std::optional<NpuBuild> npu_;
  std::vector<std::unique_ptr<Graph>> gear_graphs_;  // With their parts, if there are any.
};

}  // namespace

void CompileToFile(const ModelSource& source, const CompileOptions& options,
                   const std::string& path) {
  CompileOptions with_output = options;
  with_output.files.Writes("--output", path);
  PrintNotes(options);
  WithPlugins(options, [&](Plugins plugins) {
    // Opened at the first byte, so that a build that fails earlier makes no folder.
    std::optional<rt2::AtomicFile> file;
    std::jthread room;
    Compilation(source, with_output, plugins).Run([&](std::span<const std::byte> bytes) {
      if (!file)
        room = rt2::MakeRoomInFile(file.emplace(path).descriptor(), rt2::OmFileBytes(bytes));
      file->Write(bytes);
    });
    room = {};
    file->Commit();
  });
}

std::vector<std::vector<std::byte>> CompileEach(std::span<const ModelSource> sources,
                                                const CompileOptions& options) {
  PrintNotes(options);
  std::vector<std::vector<std::byte>> oms;
  WithPlugins(options, [&](Plugins plugins) {
    oms.clear();
    for (const ModelSource& source : sources) {
      const bool is_last = &source == &sources.back();
      oms.push_back(Compilation(source, options, plugins).RunToBytes(is_last));
    }
  });
  return oms;
}

CompiledOm CompileToMemory(const ModelSource& source, const CompileOptions& options) {
  PrintNotes(options);
  CompiledOm om;
  WithPlugins(options, [&](Plugins plugins) {
    Compilation compilation(source, options, plugins);
    om.bytes = compilation.RunToBytes();
    om.files = compilation.files();
  });
  return om;
}

void SaveOm(std::span<const std::byte> bytes, const rt2::FileRoles& files,
            const std::string& path) {
  files.Renewed().Writes("the OM", path);
  rt2::AtomicFile file(path);
  file.Write(bytes);
  file.Commit();
}

std::string ModelJson(const ModelSource& source, const CompileOptions& options) {
  std::string json;
  WithPlugins(options, [&](Plugins plugins) {
    json = Compilation(source, options, plugins, /*builds=*/false).Describe();
  });
  return json;
}

std::vector<NodeSupport> CheckOps(const OnnxFile& file, const CompileOptions& options) {
  std::vector<NodeSupport> nodes;
  WithPlugins(options, [&](Plugins plugins) {
    nodes = Compilation(file, options, plugins, /*builds=*/false).Survey();
  });
  return nodes;
}

}  // namespace ge
