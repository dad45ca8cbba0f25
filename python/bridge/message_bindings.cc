// The types of compiler/python/messages.h, and the tracker's end of them.
#include <pybind11/native_enum.h>

#include <utility>
#include <vector>

#include "compiler/caching/native_calls.h"
#include "compiler/caching/tracker.h"
#include "python/bridge/bindings.h"
#include "python/bridge/convert.h"

namespace ge::bridge {
namespace {

using ReadKind = cache::Dependency::Kind;

template <class Enum>
void BindEnum(py::module_& module, const char* name,
              std::initializer_list<std::pair<const char*, Enum>> values) {
  py::native_enum<Enum> bound(module, name, "enum.Enum");
  for (const auto& [label, value] : values) bound.value(label, value);
  bound.finalize();
}

void BindRegistrations(py::module_& module) {
  BindEnum<Plugin::Kind>(module, "PluginKind",
                         {{"OPS", Plugin::Kind::kOps}, {"PASSES", Plugin::Kind::kPasses}});
  py::native_enum<PassStage>(module, "PassStage", "enum.IntEnum", "In running order.")
      .value("BEFORE_INFER_SHAPE", PassStage::kBeforeInferShape)
      .value("AFTER_INFER_SHAPE", PassStage::kAfterInferShape)
      .value("AFTER_BUILTIN_FUSION_PASS", PassStage::kAfterBuiltinFusionPass)
      .value("AFTER_ORIGIN_GRAPH_OPTIMIZE", PassStage::kAfterOriginGraphOptimize)
      .finalize();
  py::class_<PassRegistration>(module, "PassRegistration")
      .def(py::init<std::string, PassStage, bool>());
  py::class_<Registrations>(module, "Registrations")
      .def(py::init<std::vector<PassRegistration>, std::string>());
}

py::str NoteRead(ReadKind kind, const py::str& name, const py::str& detail,
                 const std::vector<std::pair<std::string, py::str>>& routes) {
  Read read = {kind, PathFromStr(name), PathFromStr(detail)};
  for (const auto& [anchor, path] : routes) read.routes.emplace_back(anchor, PathFromStr(path));
  return PathToStr(tracker::NoteRead(read));
}

void BindTracker(py::module_& module) {
  BindEnum<Anchor::Kind>(module, "AnchorKind",
                         {{"PLUGIN", Anchor::Kind::kPlugin},
                          {"PYTHON_PATH", Anchor::Kind::kPythonPath},
                          {"WORKING_FOLDER", Anchor::Kind::kWorkingFolder},
                          {"SITE", Anchor::Kind::kSite},
                          {"INSTALLATION", Anchor::Kind::kInstallation}});
  py::class_<Anchor>(module, "Anchor")
      .def_readonly("kind", &Anchor::kind)
      .def_readonly("label", &Anchor::label)
      .def_property_readonly("folder", [](const Anchor& self) { return PathToStr(self.folder); });
  BindEnum<Actor>(
      module, "Actor",
      {{"COMPILER", Actor::kCompiler}, {"LIBRARY", Actor::kLibrary}, {"PLUGIN", Actor::kPlugin}});
  BindEnum<ReadKind>(module, "ReadKind",
                     {{"CONTENT", ReadKind::kContent},
                      {"STATUS", ReadKind::kStatus},
                      {"LINK_STATUS", ReadKind::kLinkStatus},
                      {"ACCESS", ReadKind::kAccess},
                      {"LINK_TARGET", ReadKind::kLinkTarget},
                      {"REAL_PATH", ReadKind::kRealPath},
                      {"LISTING", ReadKind::kListing},
                      {"MODULES", ReadKind::kModules},
                      {"ENVIRONMENT", ReadKind::kEnvironment},
                      {"ENVIRONMENT_NAMES", ReadKind::kEnvironmentNames},
                      {"TERMINAL", ReadKind::kTerminal}});
  module.def("actor", &tracker::CurrentActor)
      .def("set_actor", &tracker::SetActor)
      .def("note_read", &NoteRead)
      .def("note_time_zone", &tracker::NoteTimeZone)
      .def("note_base", &tracker::NoteBase)
      .def("note_location", &tracker::NoteLocation)
      .def("note_printed",
           [](bool to_stderr, std::string bytes) {
             tracker::NotePrinted({to_stderr, std::move(bytes)});
           })
      .def("note_untracked",
           [](const py::str& action) { tracker::NoteUntracked(PathFromStr(action)); })
      .def("watch_native_calls", &WatchNativeCalls);
}

}  // namespace

void BindMessages(py::module_& module) {
  BindRegistrations(module);
  BindTracker(module);
}

}  // namespace ge::bridge
