#pragma once

#include <cstdint>
#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ge::onnx {

// Walks the fields of a protobuf message. A field that is not read is skipped, and one that is
// read as another wire type than it has throws, as all damage does, a protozero::exception.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  bool Next() {
    Skip();
    unread_ = reader_.next();
    return unread_;
  }
  uint32_t field() const { return reader_.tag(); }
  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }

  int64_t Int() { return Take(Wire::varint).get_int64(); }
  float Float() { return Take(Wire::fixed32).get_float(); }
  double Double() { return Take(Wire::fixed64).get_double(); }
  std::string_view Bytes() {
    const protozero::data_view view = Take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // All that follows the field that was last read or skipped.
  std::string_view rest() const { return {reader_.data().data(), reader_.data().size()}; }
  void Skip() {
    if (unread_) reader_.skip();
    unread_ = false;
  }

  // A repeated field may be packed or not, whatever the schema says.
  void AppendInts(std::vector<int64_t>& values) {
    if (!is_packed()) return values.push_back(Int());
    for (const int64_t value : Take(Wire::length_delimited).get_packed_int64()) {
      values.push_back(value);
    }
  }
  void AppendFloats(std::vector<double>& values) {
    if (!is_packed()) return values.push_back(Float());
    for (const float value : Take(Wire::length_delimited).get_packed_float()) {
      values.push_back(value);
    }
  }

 private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader& Take(Wire wire) {
    if (reader_.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

// Empty if the message has no such field.
inline std::string_view FindBytes(std::string_view bytes, uint32_t wanted) {
  for (Message message(bytes); message.Next();) {
    if (message.field() == wanted) return message.Bytes();
  }
  return {};
}

// What stands before the bytes of a field, so that they can be streamed.
inline std::string FieldHead(uint32_t at, uint64_t size) {
  std::string head;
  protozero::add_varint_to_buffer(
      &head, (at << 3U) | static_cast<uint32_t>(protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&head, size);
  return head;
}

}  // namespace ge::onnx
