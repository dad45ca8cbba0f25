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

namespace ge {
namespace {

namespace fs = std::filesystem;
using rt2::Code;
using rt2::Error;
using rt2::Text;

constexpr size_t kLeastSamples = 8;
// Each trial runs all of these, and more would hardly move a range.
constexpr size_t kMostChoosingSamples = 32;

constexpr const char* kHowToSave = "save each sample with numpy.savez(path, INPUT_NAME=array, ...)";

std::vector<std::string> FilesInFolder(const std::string& folder) {
  std::error_code failure;
  const fs::directory_iterator entries(folder, failure);
  if (failure) throw Error(Code::kIo, "--samples: cannot list {}: {}", folder, failure.message());
  std::vector<std::string> files;
  for (const fs::path& path : entries) {
    if (path.extension() == ".npz" && !path.filename().string().starts_with('.'))
      files.push_back(path);
  }
  if (files.empty()) {
    throw Error(Code::kInvalidArgument, "--samples: the folder {} holds no .npz file; {}", folder,
                kHowToSave);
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
    return ReadInputFile(path);
  } catch (const Error& error) {
    throw Error(error.code(), "--samples: {}; {}", error.what(), kHowToSave);
  }
}

cache::Digest DigestOf(const NamedTensors& arrays) {
  cache::Hasher hasher;
  for (const auto& [name, array] : arrays) {
    hasher.Add(name).Add(Name(array.dtype())).Add(rt2::Join(array.shape()));
    hasher.Add(ConstantDigest(array));
  }
  return hasher.Finish();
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
    return InInputOrder(arrays, graph);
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
                "each in an .npz file of its own",
                Counted(count, duplicates.empty() ? "sample" : "different sample") +
                    (count == 1 ? " is" : " are"),
                duplicates.empty() ? "" : Text(" ({})", duplicates), kLeastSamples);
  }
  if (!duplicates.empty()) {
    PrintLine(Text("Note: --samples leaves out {}: {}.", Counted(files.size() - count, "duplicate"),
                   duplicates));
  }
  // Evenly spread, since files are often sorted by class or by length.
  const size_t chosen = std::min(count / 2, kMostChoosingSamples);
  for (size_t i = 0; i < count; ++i) {
    const bool chooses = choosing.size() < chosen && i == choosing.size() * count / chosen;
    (chooses ? choosing : held_out).push_back(std::move(distinct[i]));
  }
}

void Samples::Adopt(size_t index) {
  choosing.insert(choosing.begin(), held_out.at(index));
  held_out.erase(held_out.begin() + static_cast<ptrdiff_t>(index));
}

}  // namespace ge
