#include "runtime_rt2/npy/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <set>
#include <string_view>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/contracts/operand.h"
#include "runtime_rt2/npy/zip.h"

namespace rt2 {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";

using TypeCode = std::pair<DataType, std::string_view>;
constexpr std::array<TypeCode, 13> kTypeCodes = {{
    {DataType::kFloat, "f4"},
    {DataType::kFloat16, "f2"},
    {DataType::kDouble, "f8"},
    {DataType::kInt8, "i1"},
    {DataType::kInt16, "i2"},
    {DataType::kInt32, "i4"},
    {DataType::kInt64, "i8"},
    {DataType::kUint8, "u1"},
    {DataType::kUint16, "u2"},
    {DataType::kUint32, "u4"},
    {DataType::kUint64, "u8"},
    {DataType::kBool, "b1"},
    {DataType::kBfloat16, "V2"},
}};

void Expect(bool holds) {
  if (!holds) throw Error(Code::kInvalidInput, "the array is truncated or damaged; save it again");
}

// The header is a Python dict. This is all that follows one of its keys.
std::string_view AfterKey(std::string_view header, std::string_view key) {
  const std::string quoted = Text("'{}':", key);
  const size_t found = header.find(quoted);
  Expect(found != std::string_view::npos);
  return Trim(header.substr(found + quoted.size()));
}

// What lies between the text's first character and the next `closing`.
std::string_view Enclosed(std::string_view text, char closing) {
  const size_t end = text.find(closing, 1);
  Expect(end != std::string_view::npos);
  return text.substr(1, end - 1);
}

DataType ParseType(std::string_view descr) {
  const auto* found =
      std::ranges::find(kTypeCodes, descr.substr(descr.empty() ? 0 : 1), &TypeCode::second);
  if (found == kTypeCodes.end()) {
    throw Error(Code::kInvalidInput,
                "the element type '{}' is not supported; expected floats, integers or bool", descr);
  }
  return found->first;
}

std::vector<int64_t> ParseShape(std::string_view sizes) {
  std::vector<int64_t> dims;
  for (const std::string& part : Split(sizes, ',')) {
    const std::string_view digits = Trim(part);
    if (digits.empty()) continue;
    Expect(std::from_chars(digits.begin(), digits.end(), dims.emplace_back()).ec == std::errc());
  }
  return dims;
}

void CopyFromColumnMajor(const std::byte* from, Tensor& tensor) {
  const size_t size = SizeOf(tensor.dtype);
  for (size_t offset = 0; offset < tensor.byte_size; offset += size) {
    size_t rest = offset / size, position = 0;
    for (const int64_t dim : tensor.dims) {
      position = position * dim + rest % dim;
      rest /= dim;
    }
    std::memcpy(tensor.data.get() + position * size, from + offset, size);
  }
}

Tensor ParseNpy(std::string_view file) {
  if (!file.starts_with(kMagic)) {
    throw Error(Code::kInvalidInput, "it is not an .npy array; save it with np.save{}",
                file.starts_with("PK") ? ", or pass an .npz file as --inputs=FILE" : "");
  }
  constexpr size_t kLengthAt = 8;
  Expect(file.size() >= kLengthAt + 4);
  const size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + kLengthAt, length_bytes);
  file.remove_prefix(kLengthAt + length_bytes);
  Expect(length <= file.size());
  const std::string_view header = file.substr(0, length);
  const std::string_view descr = Enclosed(AfterKey(header, "descr"), '\'');

  Tensor tensor{ParseType(descr), ParseShape(Enclosed(AfterKey(header, "shape"), ')'))};
  const size_t size = SizeOf(tensor.dtype);
  tensor.byte_size = CheckedElementCount(tensor.dims) * size;
  Expect(tensor.byte_size <= file.size() - length);
  tensor.data = SharedHostMemory(tensor.byte_size);
  const auto* elements = reinterpret_cast<const std::byte*>(file.data() + length);
  if (AfterKey(header, "fortran_order").starts_with("True")) {
    CopyFromColumnMajor(elements, tensor);
  } else {
    std::memcpy(tensor.data.get(), elements, tensor.byte_size);
  }
  for (size_t offset = 0; descr[0] == '>' && offset < tensor.byte_size; offset += size) {
    std::reverse(tensor.data.get() + offset, tensor.data.get() + offset + size);
  }
  return tensor;
}

std::string NpyHeader(const Tensor& tensor) {
  std::string dict = Text("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                          std::ranges::find(kTypeCodes, tensor.dtype, &TypeCode::first)->second,
                          Join(tensor.dims), tensor.dims.size() == 1 ? "," : "");
  constexpr size_t kPreamble = 10, kAlignment = 64;
  dict.append(kAlignment - 1 - (kPreamble + dict.size()) % kAlignment, ' ') += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(dict.size() % 256),
                                          static_cast<char>(dict.size() / 256)};
  return std::string(kMagic) + version_and_length + dict;
}

template <class Read>
auto NamingSource(std::string_view source, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    throw Error(error.code(), "cannot read '{}': {}", source, error.what());
  }
}

}  // namespace

Tensor ReadNpy(const std::string& path) {
  const MappedFile file(path);
  return NamingSource(path, [&] { return ParseNpy(file.text()); });
}

std::vector<NamedTensor> ReadNpz(const std::string& path) {
  const MappedFile file(path);
  std::vector<NamedTensor> tensors;
  for (ZipMember& member : NamingSource(path, [&] { return ReadZip(file.bytes()); })) {
    const std::string_view contents(reinterpret_cast<const char*>(member.data.get()), member.size);
    Tensor tensor = NamingSource(path + "/" + member.name, [&] { return ParseNpy(contents); });
    member.data.reset();
    if (member.name.ends_with(kSuffix)) member.name.resize(member.name.size() - kSuffix.size());
    tensors.push_back({std::move(member.name), std::move(tensor)});
  }
  return tensors;
}

void WriteNpz(const std::string& path, std::span<const NamedTensor> tensors) {
  ZipWriter archive(path);
  std::set<std::string_view> written;
  for (const auto& [name, tensor] : tensors) {
    if (!written.insert(name).second) continue;
    const std::string header = NpyHeader(tensor);
    archive.Add(name + std::string(kSuffix), std::as_bytes(std::span(header)),
                tensor.values<std::byte>());
  }
  archive.Commit();
}

}  // namespace rt2
