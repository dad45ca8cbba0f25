#include "atc/tensorflow.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <vector>

#include "compiler/model_io/model_io.h"
#include "compiler/python/bridge_loader.h"
#include "compiler/python/installation.h"
#include "compiler/report/progress.h"
#include "runtime_rt2/base/error.h"

namespace atc {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;

// Neither the working folder nor the script's own may hide one of TensorFlow's modules.
constexpr const char* kStart = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
import runpy
runpy.run_path(sys.argv.pop(1), run_name='__main__')
)";

void AddNames(const ge::IoOptions& options, std::vector<std::string>& words) {
  ge::IoOptions names = options;
  names.insert_op_conf.clear();  // It may be a pipe, which can be read only once.
  const ge::ModelIo io(names);
  for (const ge::InputShape& shape : io.input_shapes()) {
    const auto size = [](ge::Bounds bounds) {
      return std::to_string(bounds.min == bounds.max ? bounds.min : -1);
    };
    words.push_back(Text("input={}:{}", shape.name, rt2::Join(shape.dims, ",", size)));
  }
  for (const std::string& name : io.out_nodes()) words.push_back("output=" + name);
}

}  // namespace

// The converter inherits the file.
ConvertedGraph::ConvertedGraph(const std::string& path, const ge::IoOptions& io)
    : onnx_(memfd_create("omkit-tensorflow", 0)) {
  if (!onnx_) cache::ThrowSystemError("convert", path, errno);
  if (access(path.c_str(), R_OK) != 0) cache::ThrowSystemError("open", path, errno);
  if (std::filesystem::is_directory(path)) {
    throw Error(Code::kUnsupported,
                "'{}' is a folder, and --framework=3 takes a frozen graph; convert a SavedModel "
                "with 'python -m tf2onnx.convert --saved-model', and use --framework=5",
                path);
  }
  std::vector<std::string> words = {
      "-B", "-c", kStart, ge::PackageFolder() + "/_tensorflow.py", path, onnx_path()};
  AddNames(io, words);
  ge::Progress progress;
  progress.Show("converting the graph with tf2onnx");
  // The verdict follows a NUL, and is empty on success.
  const std::string said = ge::OutputOf(ge::IdentifyPython().executable, words);
  const size_t mark = said.rfind('\0');
  if (mark == std::string::npos) {
    throw Error(Code::kNoPython,
                "TensorFlow crashed or was killed while converting '{}'; check the machine's "
                "memory, and that 'import tensorflow, tf2onnx' works",
                path);
  }
  if (mark + 1 < said.size()) throw Error(Code::kUnsupported, "{}", said.substr(mark + 1));
}

std::string ConvertedGraph::onnx_path() const { return Text("/proc/self/fd/{}", onnx_.number()); }

}  // namespace atc
