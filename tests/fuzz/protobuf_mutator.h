// Changes one field of a protobuf message and mends the lengths around it. Nearly every change of
// raw bytes would be refused by the wire format, and never reach the ops.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "tests/fuzz/text_mutator.h"

namespace fuzz {

class ProtobufMutator {
 public:
  explicit ProtobufMutator(unsigned seed) : random_(seed) {}

  // `path` is the numbers of the fields that lead to `message`.
  std::string Mutate(std::string_view message, const std::string& path = "") {
    std::vector<std::string_view> fields = FieldsOf(message);
    if (fields.empty() || Below(30) == 0) return MutateBytes(std::string(message));
    // By turns any field, and one chosen by its size, which leads into the graph.
    const char* byte = message.data() + Below(message.size());
    const std::string_view field = Below(3) == 0
                                       ? fields[Below(fields.size())]
                                       : *std::ranges::find_if(fields, [&](std::string_view it) {
                                           return byte < it.data() + it.size();
                                         });
    return std::string(message).replace(field.data() - message.data(), field.size(),
                                        MutateField(field, path));
  }

 private:
  size_t Below(size_t count) { return random_() % count; }

  // None if it is no message.
  static std::vector<std::string_view> FieldsOf(std::string_view message) try {
    std::vector<std::string_view> fields;
    const char* start = message.data();
    for (protozero::pbf_reader reader(start, message.size()); reader.next();) {
      reader.skip();
      fields.emplace_back(start, reader.data().data());
      start = reader.data().data();
    }
    return fields;
  } catch (const protozero::exception&) {
    return {};
  }

  std::string MutateBytes(std::string bytes) {
    if (bytes.size() % sizeof(int64_t) == 0 && !bytes.empty() && Below(2) == 0) {
      const int64_t number = SomeNumber(random_);
      std::memcpy(&bytes[Below(bytes.size() / sizeof number) * sizeof number], &number,
                  sizeof number);
      return bytes;
    }
    const size_t size = bytes.size();
    bytes.resize(size + 8);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    return bytes;
  }

  // One that an earlier input had in the same place: another op, attribute, node or name.
  std::string Exchange(std::string_view field, const std::string& place) {
    constexpr size_t kMostKept = 256;
    static std::map<std::string, std::vector<std::string>> seen;
    std::vector<std::string>& others = seen[place];
    (others.size() < kMostKept ? others.emplace_back() : others[Below(kMostKept)]) = field;
    return others[Below(others.size())];
  }

  std::string MutateField(std::string_view field, const std::string& path) {
    protozero::pbf_reader reader(field.data(), field.size());
    reader.next();
    std::string key(field.substr(0, field.size() - reader.length()));
    const bool is_leaf = reader.wire_type() != protozero::pbf_wire_type::length_delimited ||
                         FieldsOf(protozero::pbf_reader(reader).get_string()).empty();
    const size_t choice = Below(is_leaf ? 8 : 24);
    if (choice == 0) return "";
    if (choice == 1) return std::string(field) + std::string(field);
    if (choice == 2) return std::string(field) + Exchange(field, path + key);
    if (choice == 3) return Exchange(field, path + key);
    if (reader.wire_type() == protozero::pbf_wire_type::varint) {
      protozero::write_varint(std::back_inserter(key), SomeNumber(random_));
      return key;
    }
    if (reader.wire_type() != protozero::pbf_wire_type::length_delimited) {
      std::string value = MutateBytes(std::string(reader.data()));
      value.resize(reader.length());
      return key + value;
    }
    const std::string value = Mutate(reader.get_string(), path + key);
    protozero::write_varint(std::back_inserter(key), value.size());
    return key + value;
  }

  std::minstd_rand random_;
};

}  // namespace fuzz
