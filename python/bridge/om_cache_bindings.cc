#include "python/bridge/om_cache_bindings.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "atc/command_line.h"
#include "cache/local/folder.h"
#include "cache/manifest/file_digests.h"
#include "compiler/caching/build_key.h"
#include "compiler/caching/receipt.h"
#include "compiler/driver/compile_files.h"
#include "compiler/onnx/proto/external_files.h"
#include "python/bridge/convert.h"
#include "python/gil/without_gil.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace ge::bridge {
namespace {

using gil::WithoutGil;
using rt2::Code;
using rt2::Error;

py::list Paths(const std::vector<std::string>& paths) {
  py::list list;
  for (const std::string& path : paths) list.append(PathToStr(path));
  return list;
}

// As ge.rt2 spells the same name.
py::str NameOf(std::string_view name) {
  return py::bytes(name).attr("decode")("utf-8", "surrogateescape");
}

py::object ShapeOf(const onnx::ValueInfoProto& value) {
  if (!value.shape) return py::none();
  py::list dims;
  for (const onnx::DimensionProto& dim : *value.shape) {
    if (dim.size) {
      dims.append(*dim.size);
    } else {
      dims.append(dim.name.empty() ? py::object(py::none()) : NameOf(dim.name));
    }
  }
  return {std::move(dims)};
}

py::list Declared(const std::vector<onnx::ValueInfoProto>& values) {
  py::list list;
  for (const onnx::ValueInfoProto& value : values) {
    list.append(
        py::make_tuple(NameOf(value.name), value.other_kind, value.element_type, ShapeOf(value)));
  }
  return list;
}

struct OnnxOutline {
  OnnxOutline(const py::bytes& source, bool is_path) {
    const std::string_view bytes = source;
    const std::string path(is_path ? bytes : "");
    std::optional<rt2::MappedFile> file;
    const onnx::ModelProto model = WithoutGil([&] {
      return is_path ? onnx::ReadModel(file.emplace(path).text(), rt2::Text("'{}'", path))
                     : onnx::ReadModel(bytes, "the model");
    });
    inputs = Declared(model.graph.inputs);
    outputs = Declared(model.graph.outputs);
    for (const onnx::TensorProto& tensor : model.graph.initializers)
      initializers.add(NameOf(tensor.name));
    for (const auto& [name, text] : rt2::kMetadataTexts)
      metadata[py::str(name)] = NameOf(model.metadata.*text);
    metadata["version"] = model.metadata.version;
    py::dict custom;
    for (const auto& [key, value] : model.metadata.custom) custom[NameOf(key)] = NameOf(value);
    metadata["custom"] = custom;
    external_files = Paths(onnx::ExternalFiles(model, path));
  }

  py::list inputs;
  py::list outputs;
  py::set initializers;
  py::dict metadata;
  py::list external_files;
};

struct CompileNeeds {
  explicit CompileNeeds(std::vector<std::string> flags) {
    const std::optional<atc::CommandLine> line = atc::ParseCommandLine(std::move(flags));
    if (!line || line->mode != 0 || !line->model.empty() || !line->output.empty() ||
        !line->singleop.empty() || line->framework.value_or(5) != 5) {
      throw Error(Code::kInvalidArgument,
                  "a session chooses what atc reads and writes; leave out --model, --output, "
                  "--framework, --mode, --singleop, --help and --version");
    }
    if (const auto settling = FilesThatSettleTheOm(line->options)) files = Paths(*settling);
    plugins = FindPlugins(line->options, /*in_this_process=*/false);
    const cache::Options cache = cache::ParseOptions(line->options.cache);
    if (!cache.folder.empty()) cache_folder = PathToStr(cache::SessionsFolderIn(cache.folder));
    reads_cache = cache.mode == cache::Mode::kOn || cache.mode == cache::Mode::kReadOnly;
    writes_cache = cache.mode == cache::Mode::kOn || cache.mode == cache::Mode::kRefresh;
    if (!line->options.cache.cache_max_size.empty() ||
        !rt2::Environment("ATC_CACHE_MAX_SIZE").empty())
      cache_limit = cache.max_bytes;
  }

  py::list PluginPaths() const {
    py::list paths;
    for (const Plugin& plugin : plugins) paths.append(PathToStr(plugin.path));
    return paths;
  }

  bool Holds(const std::string& receipt, const std::string& python_path,
             cache::FileDigests& digests) const {
    cache::DependencyChecker checker(std::move(digests));
    const bool holds = WithoutGil(
        [&] { return ReceiptHolds(receipt, BuildKey(plugins, python_path, checker), checker); });
    digests = std::move(checker.files());
    return holds;
  }

  std::vector<Plugin> plugins;
  py::object files = py::none();
  py::str cache_folder;  // Empty if there is no home to put it in.
  bool reads_cache = false;
  bool writes_cache = false;
  std::optional<uint64_t> cache_limit;  // If the user has set one.
};

// Empty for what is not a readable file.
std::string DigestOf(cache::FileDigests& digests, const std::string& path) {
  const std::optional<cache::Digest> digest = WithoutGil([&] { return digests.Of(path); });
  return digest ? digest->Hex() : "";
}

}  // namespace

void BindOmCache(py::module_& module) {
  py::class_<OnnxOutline>(module, "OnnxOutline")
      .def(py::init<const py::bytes&, bool>())
      .def_readonly("inputs", &OnnxOutline::inputs)
      .def_readonly("outputs", &OnnxOutline::outputs)
      .def_readonly("initializers", &OnnxOutline::initializers)
      .def_readonly("metadata", &OnnxOutline::metadata)
      .def_readonly("external_files", &OnnxOutline::external_files);
  py::class_<CompileNeeds>(module, "CompileNeeds")
      .def(py::init<std::vector<std::string>>())
      .def("holds", &CompileNeeds::Holds)
      .def_property_readonly("plugins", &CompileNeeds::PluginPaths)
      .def_readonly("files", &CompileNeeds::files)
      .def_readonly("cache_folder", &CompileNeeds::cache_folder)
      .def_readonly("reads_cache", &CompileNeeds::reads_cache)
      .def_readonly("writes_cache", &CompileNeeds::writes_cache)
      .def_readonly("cache_limit", &CompileNeeds::cache_limit);
  py::class_<cache::FileDigests>(module, "FileDigests")
      .def(py::init<std::string_view>())
      .def("of", &DigestOf)
      .def("learned", &cache::FileDigests::learned)
      .def("serialize", [](const cache::FileDigests& self) { return py::bytes(self.Serialize()); });
  module.def("source_digest", &SourceDigest);
}

}  // namespace ge::bridge
