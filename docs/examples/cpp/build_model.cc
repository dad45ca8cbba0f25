// Compiles models from C++: example_build_model PYTHON_PASSES MODEL.onnx...
#include <cstdio>
#include <string>

#include "compiler/api/ge_api.h"
#include "compiler/ir/text_form.h"

namespace {

// `source` is a ge::Graph or a ge::OnnxFile.
template <class Source>
bool Build(const Source& source, const std::string& passes, const std::string& output) {
  ge::ModelBufferData model;
  const bool built =
      ge::aclgrphBuildInitialize({{"py_pass_path", passes}}) == ge::GRAPH_SUCCESS &&
      ge::aclgrphBuildModel(source, {{"report", output + ".json"}}, model) == ge::GRAPH_SUCCESS &&
      ge::aclgrphSaveModel(output, model) == ge::GRAPH_SUCCESS;
  if (!built) std::fprintf(stderr, "%s: %s\n", output.c_str(), ge::GEGetErrorMsgV2().c_str());
  ge::aclgrphBuildFinalize();
  return built;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || ge::GEInitializeV2({{"ge.socVersion", "Host"}}) != ge::SUCCESS) return 2;
  const auto graph = ge::ParseGraph("graph(x: float32[N]) { n = Neg(x) y = Neg(n) return y }");
  bool all_built = Build(*graph, argv[1], "from_text");
  for (int i = 2; i < argc; ++i) {
    all_built = Build(ge::OnnxFile{argv[i]}, argv[1], argv[i]) && all_built;
  }
  ge::GEFinalizeV2();
  return all_built ? 0 : 1;
}
