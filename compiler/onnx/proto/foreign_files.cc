#include "compiler/onnx/proto/foreign_files.h"

#include <array>
#include <cstddef>

namespace ge::onnx {
namespace {

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view mention;  // Must also occur near the start.
  std::string_view description;
};

constexpr size_t kHeadBytes = 4096;

constexpr std::string_view kWebPage =
    "a web page; download the model from its raw link, not the page that shows it";
constexpr std::string_view kPyTorch =
    "a PyTorch checkpoint; load it into its module and export that with torch.onnx.export";
constexpr std::string_view kKeras =
    "a Keras model; load it and export it with model.export(path, format=\"onnx\")";

// The first that fits wins.
constexpr auto kSignatures = std::to_array<Signature>({
    {0, "version https://git-lfs", "",
     "a Git LFS pointer, which stands for a file that was not fetched; run 'git lfs pull' in its "
     "repository"},
    {0, "PK\3\4", "data.pkl", kPyTorch},
    {0, "PK\3\4", "keras_version", kKeras},
    {0, "PK\3\4", "", "a ZIP archive or a PyTorch checkpoint; unpack it, or use torch.onnx.export"},
    {0, "\x80\x02", "", kPyTorch},
    {0, "\x80", "sklearn", "a pickled scikit-learn model; convert it with skl2onnx"},
    {0, "\x1f\x8b", "", "a gzip archive; unpack it first"},
    {0, "\x89HDF", "", kKeras},
    {0, "GGUF", "",
     "a GGUF file, which holds weights and no graph; export the original model with "
     "'optimum-cli export onnx'"},
    {0, "IMOD", "", "an OM file from Huawei's atc; compile the ONNX model that it was made from"},
    {4, "TFL3", "",
     "a TensorFlow Lite model; convert it with 'python -m tf2onnx.convert --tflite'"},
    {4, "ORTM", "", "a model in ONNX Runtime's own format; use the .onnx that it was made from"},
    {8, "{\"", "data_offsets",
     "a safetensors file, which holds weights and no graph; export the model with "
     "torch.onnx.export or 'optimum-cli export onnx'"},
    {0, "<", "<net ", "an OpenVINO model; use the ONNX model that it was made from"},
    {0, "<", "<html", kWebPage},
    {0, "<!", "", kWebPage},
    {0, "\x08\x01\x12", "",
     "a TensorFlow SavedModel; convert its folder with 'python -m tf2onnx.convert --saved-model'"},
    {0, "\n", "dtype",
     "a TensorFlow graph; compile it with --framework=3, or convert it with 'python -m "
     "tf2onnx.convert --graphdef'"},
    {0, "\n", "Convolution", "a Caffe model; convert it with caffe2onnx"},
    {0, "\n", "feed", "a PaddlePaddle model; convert it with paddle2onnx"},
    {0, "", "layer {", "a Caffe network; convert it and its weights with caffe2onnx"},
    {0, "", "ir_version:", "ONNX as text; read it with onnx.load and write it with onnx.save"},
});

}  // namespace

std::optional<std::string> DescribeForeignFile(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, kHeadBytes);
  for (const Signature& signature : kSignatures) {
    if (head.size() >= signature.offset &&
        head.substr(signature.offset).starts_with(signature.magic) &&
        head.find(signature.mention) != std::string_view::npos) {
      return std::string(signature.description);
    }
  }
  return std::nullopt;
}

}  // namespace ge::onnx
