#include "compiler/onnx/proto/tensor_loader.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <span>
#include <utility>
#include <vector>

#include "compiler/onnx/proto/data_types.h"
#include "compiler/onnx/proto/fields.h"
#include "compiler/onnx/proto/foreign_files.h"
#include "compiler/onnx/proto/message.h"
#include "compiler/onnx/proto/small_floats.h"
#include "runtime_rt2/base/error.h"

namespace ge::onnx {
namespace {

namespace fs = std::filesystem;
using rt2::Code;
using rt2::Error;

constexpr int64_t kMaxSparseElements = int64_t{1} << 31;

template <class T>
void Append(std::vector<std::byte>& bytes, const T& value, size_t size = sizeof(T)) {
  const auto* first = reinterpret_cast<const std::byte*>(&value);
  bytes.insert(bytes.end(), first, first + size);
}

uint64_t ParseCount(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw Error(Code::kCorruptModel, "its external data has '{}' for a number of bytes", text);
  }
  return value;
}

bool IsInside(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// `index` is a position in row-major order, or one coordinate for each axis.
int64_t FlatPosition(std::span<const int64_t> index, const Ints& shape) {
  const Ints limits = index.size() == 1 ? Ints{ElementCount(shape)} : shape;
  int64_t position = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= limits[axis]) {
      throw Error(Code::kCorruptModel, "its sparse index {} is out of range", index[axis]);
    }
    position = position * limits[axis] + index[axis];
  }
  return position;
}

}  // namespace

struct TensorLoader::Fields {
  explicit Fields(std::string_view bytes);

  int64_t type = 0;
  Ints dims;
  std::vector<std::string_view> runs;  // Raw bytes, and packed floats, which are the same.
  std::vector<std::byte> floats;       // Those that are not packed.
  Ints integers;                       // Also the bits of 16-bit floats.
  bool external = false;
  std::map<std::string_view, std::string_view> external_data;
};

TensorLoader::Fields::Fields(std::string_view bytes) {
  using namespace field::tensor;
  for (Message message(bytes); message.Next();) {
    const uint32_t at = message.field();
    if (at == kDims) message.AppendInts(dims);
    if (at == kDataType) type = message.Int();
    if (at == kDataLocation) external = message.Int() != 0;
    if (at == kInt32Data || at == kInt64Data || at == kUint64Data) message.AppendInts(integers);
    if (at == kRawData || ((at == kFloatData || at == kDoubleData) && message.is_packed())) {
      runs.push_back(message.Bytes());
    } else if (at == kFloatData) {
      Append(floats, message.Float());
    } else if (at == kDoubleData) {
      Append(floats, message.Double());
    }
    if (at != kExternalData) continue;
    std::string_view key;
    std::string_view value;
    for (Message entry(message.Bytes()); entry.Next();) {
      if (entry.field() == field::entry::kKey) key = entry.Bytes();
      if (entry.field() == field::entry::kValue) value = entry.Bytes();
    }
    external_data[key] = value;
  }
}

TensorLoader::TensorLoader(std::shared_ptr<const void> owner, std::string model_path)
    : owner_(std::move(owner)), model_path_(std::move(model_path)) {}

Tensor TensorLoader::Load(const TensorProto& proto) {
  try {
    return proto.sparse ? LoadSparse(proto.message) : LoadDense(proto.message);
  } catch (const protozero::exception&) {
    throw Error(Code::kCorruptModel, "tensor '{}' is damaged; copy or export the model again",
                proto.name);
  } catch (const Error& error) {
    throw Error(error.code(), "tensor '{}': {}", proto.name, error.what());
  }
}

std::optional<int64_t> TensorLoader::NarrowTypeOf(const Tensor& tensor) const {
  const auto found = widened_.find(tensor.identity());
  return found == widened_.end() ? std::nullopt : std::optional(found->second.second);
}

Tensor TensorLoader::LoadDense(std::string_view message) {
  const Fields fields(message);
  if (const std::optional<DataType> dtype = DataTypeFromOnnx(fields.type)) {
    return LoadStored(fields, *dtype, fields.dims);
  }
  const std::optional<SmallFloat> small = FindSmallFloat(fields.type);
  const std::optional<NarrowType> narrow =
      small ? NarrowType{small->bits, DataType::kUint8} : FindNarrowType(fields.type);
  if (!narrow) {
    throw Error(Code::kUnsupported,
                "its type, {}, is not supported; end the model before its readers (--out_nodes)",
                TypeName(fields.type));
  }
  const int64_t count = ElementCount(fields.dims);
  const int64_t per_byte = 8 / narrow->bits;
  const int64_t bytes = count / per_byte + (count % per_byte != 0 ? 1 : 0);
  Tensor wide = Widen(LoadStored(fields, DataType::kUint8, {bytes}), *narrow, fields.dims);
  if (small) wide = Decoded(wide, *small);
  widened_[wide.identity()] = {wide, fields.type};
  return wide;
}

Tensor TensorLoader::LoadStored(const Fields& fields, DataType dtype, const Ints& shape) {
  if (fields.external) return LoadExternal(fields, dtype, shape);
  if (fields.runs.size() == 1 && !fields.runs[0].empty()) {
    return {dtype, shape, std::as_bytes(std::span(fields.runs[0])), owner_};
  }
  std::vector<std::byte> bytes = fields.floats;
  for (const std::string_view run : fields.runs) {
    const std::span<const std::byte> more = std::as_bytes(std::span(run));
    bytes.insert(bytes.end(), more.begin(), more.end());
  }
  for (const int64_t value : fields.integers) {
    Append(bytes, dtype == DataType::kBool ? int64_t{value != 0} : value, rt2::SizeOf(dtype));
  }
  return {dtype, shape, std::move(bytes)};
}

Tensor TensorLoader::LoadExternal(const Fields& fields, DataType dtype, const Ints& shape) {
  const auto find = [&](std::string_view key, std::string_view otherwise) {
    const auto found = fields.external_data.find(key);
    return found == fields.external_data.end() ? otherwise : found->second;
  };
  const std::string location(find("location", ""));
  const std::shared_ptr<const rt2::MappedFile> file = Open(location);
  const uint64_t size = file->bytes().size();
  const uint64_t offset = ParseCount(find("offset", "0"));
  const auto count = static_cast<uint64_t>(ElementCount(shape));
  if (offset > size || count > (size - offset) / rt2::SizeOf(dtype)) {
    throw Error(Code::kCorruptModel, "its data lies past the end of '{}' ({} bytes), which is {}",
                location, size,
                DescribeForeignFile(file->text())
                    .value_or("truncated or belongs to another model; copy it again"));
  }
  const uint64_t length = count * rt2::SizeOf(dtype);
  if (const uint64_t stated = ParseCount(find("length", "0")); stated != 0 && stated != length) {
    throw Error(Code::kCorruptModel, "its shape needs {} bytes, but its external data has {}",
                length, stated);
  }
  return {dtype, shape, file->bytes().subspan(offset, length), file};
}

std::shared_ptr<const rt2::MappedFile> TensorLoader::Open(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  if (model_path_.empty()) {
    throw Error(Code::kUnsupported, "its data is in '{}'; give the model as a file, not as bytes",
                location);
  }
  const fs::path model = fs::absolute(model_path_);
  const fs::path folder = fs::canonical(model.parent_path());
  const fs::path named = (folder / location).lexically_normal();
  std::error_code error;
  const fs::path real = IsInside(named, folder) ? fs::canonical(named, error) : named;
  if (error) {
    throw Error(Code::kIo, "cannot open its external data '{}': {}; keep that file with the model",
                named.string(), error.message());
  }
  // In Hugging Face's cache the model and its data are both links into one other folder.
  if (!IsInside(named, folder) ||
      !(IsInside(real, folder) || IsInside(real, fs::canonical(model).parent_path()))) {
    throw Error(Code::kCorruptModel,
                "its external data '{}' is outside the model's folder, so it is not read; put the "
                "file itself beside the model",
                location);
  }
  return files_[location] = std::make_shared<rt2::MappedFile>(real.string());
}

Tensor TensorLoader::LoadSparse(std::string_view message) {
  Tensor values;
  Ints indices;
  Ints shape;
  for (Message fields(message); fields.Next();) {
    const uint32_t at = fields.field();
    if (at == field::sparse_tensor::kValues) values = LoadDense(fields.Bytes());
    if (at == field::sparse_tensor::kIndices) indices = LoadDense(fields.Bytes()).ToInts();
    if (at == field::sparse_tensor::kDims) fields.AppendInts(shape);
  }
  if (ElementCount(shape) > kMaxSparseElements) {
    throw Error(Code::kLimitExceeded, "a sparse tensor may have at most {} elements",
                kMaxSparseElements);
  }
  const auto count = static_cast<size_t>(values.count());
  const size_t width = indices.size() == count ? 1 : shape.size();
  if (values.dtype() == DataType::kUndefined || width == 0 || indices.size() != count * width) {
    throw Error(Code::kCorruptModel, "its sparse values and indices do not fit each other");
  }
  const size_t size = rt2::SizeOf(values.dtype());
  std::vector<std::byte> bytes(ElementCount(shape) * size);
  for (size_t i = 0; i < count; ++i) {
    const int64_t position = FlatPosition(std::span(indices).subspan(i * width, width), shape);
    std::memcpy(&bytes[position * size], &values.bytes()[i * size], size);
  }
  return {values.dtype(), shape, std::move(bytes)};
}

}  // namespace ge::onnx
