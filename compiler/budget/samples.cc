#include "compiler/budget/samples.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <system_error>
#include <utility>

#include "compiler/caching/key_chain.h"
#include "compiler/console/console.h"
#include "compiler/report/explanation.h"
#include "compiler/verify/sample_inputs.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/npy/npy.h"

namespace ge {
namespace {

namespace fs = std::filesystem;
using rt2::Code;
using rt2::Error;
using rt2::Text;

constexpr size_t kLeastSamples = 8;
// Each trial runs all of these, and more would hardly move a range.
constexpr size_t kMostChoosingSamples = 32;
constexpr size_t kMostSpareSamples = 32;
constexpr size_t kLeastHeldOutSamples = 3;

constexpr const char* kHowToSave = "save each sample with numpy.savez(path, INPUT_NAME=array, ...)";
constexpr const char* kUnnamed = "arr_0";  // As numpy.savez(path, array) has it.

std::vector<std::string> FilesInFolder(const std::string& folder) {
  std::error_code failure;
  const fs::directory_iterator entries(folder, failure);
  if (failure) throw Error(Code::kIo, "--samples: cannot list {}: {}", folder, failure.message());
  std::map<fs::path, std::vector<std::string>> by_extension;
  for (const fs::path& path : entries) {
    if (!path.filename().string().starts_with('.')) by_extension[path.extension()].push_back(path);
  }
  // Beside .npz files, an .npy file holds something else, such as their labels.
  std::vector<std::string> files = by_extension[by_extension.contains(".npz") ? ".npz" : ".npy"];
  if (files.empty()) {
    throw Error(Code::kInvalidArgument, "--samples: the folder {} holds no .npz or .npy file; {}",
                folder, kHowToSave);
  }
  std::ranges::sort(files);
  return files;
}

// A shell leaves the pattern in --samples=inputs/*.npz as it is.
std::vector<std::string> FilesMatching(const std::string& pattern) {
  glob_t found = {};
  std::vector<std::string> files;
  if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) == 0)
    files.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (files.empty()) {
    throw Error(Code::kIo, "--samples: there is no {}; name a folder of .npz files, or the files",
                pattern);
  }
  std::ranges::sort(files);
  return files;
}

void AddFiles(const std::string& entry, std::vector<std::string>& files) {
  std::error_code absent;
  const bool exists = fs::exists(entry, absent);
  if (const size_t cut = entry.find_first_of(":,;"); !exists && cut != std::string::npos) {
    for (const std::string& part : rt2::Split(entry, entry[cut])) {
      if (!part.empty()) AddFiles(part, files);
    }
    return;
  }
  const std::vector<std::string> found = fs::is_directory(entry, absent) ? FilesInFolder(entry)
                                         : exists                        ? std::vector{entry}
                                                                         : FilesMatching(entry);
  files.insert(files.end(), found.begin(), found.end());
}

NamedTensors ReadArrays(const std::string& path) {
  rt2::ThrowIfInterrupted();
  try {
    if (!path.ends_with(".npy")) return ReadInputFile(path);
    const rt2::Tensor array = rt2::ReadNpy(path);
    return {{kUnnamed,
             Tensor(array.dtype, array.dims, {array.data.get(), array.byte_size}, array.data)}};
  } catch (const Error& error) {
    throw Error(error.code(), "--samples: {}; {}", error.what(), kHowToSave);
  }
}

// NumPy and tokenisers give float64 and int64 unasked. Integers for floats are left to be refused,
// as they are more often pixels that nobody has normalised.
Tensor AsInput(const Tensor& array, const Node& input) {
  const DataType dtype = input.output()->dtype();
  if (array.dtype() == dtype || IsFloat(array.dtype()) != IsFloat(dtype)) return array;
  if (IsFloat(dtype)) return Tensor::FromFloats(dtype, array.shape(), array.ToFloats());
  Tensor converted = Tensor::FromInts(dtype, array.shape(), array.ToInts());
  if (converted.ToFloats() != array.ToFloats()) {
    throw Error(Code::kInvalidArgument, "'{}' holds a number that the input's type, {}, cannot",
                input.name(), Name(dtype));
  }
  return converted;
}

std::vector<Tensor> AsInputs(NamedTensors arrays, const Graph& graph) {
  const auto nodes = graph.InputNodes();
  if (arrays.size() == 1 && arrays.contains(kUnnamed)) {
    if (nodes.size() != 1) {
      throw Error(Code::kInvalidArgument, "it holds one array with no name, and the model has {}",
                  Counted(nodes.size(), "input"));
    }
    arrays = {{nodes[0]->name(), arrays.at(kUnnamed)}};
  }
  std::vector<Tensor> inputs = InInputOrder(arrays, graph);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = AsInput(inputs[i], *nodes[i]);
  return inputs;
}

cache::Digest DigestOf(const NamedTensors& arrays) {
  cache::Hasher hasher;
  for (const auto& [name, array] : arrays) {
    hasher.Add(name).Add(Name(array.dtype())).Add(rt2::Join(array.shape()));
    hasher.Add(ConstantDigest(array));
  }
  return hasher.Finish();
}

// Files are often sorted by class or by length, so it takes from all over `samples`.
std::vector<Sample> TakeEvenly(std::vector<Sample>& samples, size_t count) {
  std::vector<Sample> taken;
  std::vector<Sample> left;
  for (size_t i = 0; i < samples.size(); ++i) {
    const bool takes = taken.size() < count && i == taken.size() * samples.size() / count;
    (takes ? taken : left).push_back(std::move(samples[i]));
  }
  samples = std::move(left);
  return taken;
}

}  // namespace

std::vector<std::string> FindSampleFiles(std::span<const std::string> flags) {
  std::vector<std::string> files;
  for (const std::string& flag : flags) AddFiles(flag, files);
  return files;
}

Sample::Sample(std::string path) : path_(std::move(path)), digest_(DigestOf(ReadArrays(path_))) {}

std::vector<Tensor> Sample::InputsOf(const Graph& graph) const {
  const NamedTensors arrays = ReadArrays(path_);
  if (DigestOf(arrays) != digest_)
    throw Error(Code::kIo, "--samples: {} changed during the build; build again", path_);
  try {
    return AsInputs(arrays, graph);
  } catch (const Error& error) {
    throw Error(error.code(), "--samples: {}: {}; {}", path_, error.what(), kHowToSave);
  }
}

Error Sample::Refusal(const Error& cause) const {
  return {Code::kInvalidArgument,
          "--samples: the model does not run on {}: {}. A file must hold the inputs of one run, "
          "with the types and shapes that the OM takes",
          path_, cause.what()};
}

Samples::Samples(std::span<const std::string> files) {
  std::vector<Sample> distinct;
  std::map<cache::Digest, std::string> firsts;
  std::string duplicates;
  for (const std::string& path : files) {
    Sample sample(path);
    const auto [first, is_new] = firsts.try_emplace(sample.digest(), path);
    if (is_new) {
      distinct.push_back(std::move(sample));
    } else if (duplicates.empty()) {
      duplicates = Text("{} repeats {}", path, first->second);
    }
  }
  const size_t count = distinct.size();
  if (count < kLeastSamples) {
    throw Error(Code::kInvalidArgument,
                "--samples: {} too few to judge an error by{}; give at least {} different ones, "
                "each in a file of its own",
                Counted(count, duplicates.empty() ? "sample" : "different sample") +
                    (count == 1 ? " is" : " are"),
                duplicates.empty() ? "" : Text(" ({})", duplicates), kLeastSamples);
  }
  if (!duplicates.empty()) {
    PrintLine(Text("Note: --samples leaves out {}: {}.", Counted(files.size() - count, "duplicate"),
                   duplicates));
  }
  choosing = TakeEvenly(distinct, std::min(count / 2, kMostChoosingSamples));
  spare_count =
      std::min({distinct.size() / 2, distinct.size() - kLeastHeldOutSamples, kMostSpareSamples});
  const std::vector<Sample> last = TakeEvenly(distinct, distinct.size() - spare_count);
  held_out = std::move(distinct);
  held_out.insert(held_out.end(), last.begin(), last.end());
}

void Samples::UseSpares() {
  const auto end = held_out.begin() + static_cast<ptrdiff_t>(std::exchange(spare_count, 0));
  choosing.insert(choosing.end(), held_out.begin(), end);
  held_out.erase(held_out.begin(), end);
}

}  // namespace ge
