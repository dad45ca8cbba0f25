#include "runtime_rt2/format/features.h"

#include <flatbuffers/reflection_generated.h>

#include <algorithm>
#include <bitset>
#include <optional>
#include <set>
#include <utility>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/format/activation_kind.h"
#include "runtime_rt2/format/plan_bfbs_generated.h"

namespace rt2 {
namespace {

using flatbuffers::Table;

constexpr std::string_view kNamespace = "rt2.fb.";

const reflection::Schema& Schema() { return *reflection::GetSchema(fb::PlanBinarySchema::data()); }

std::string_view NameOf(ActivationKind kind) {
  // With no default, the compiler asks for the name of a new kind.
  // clang-format off
  switch (kind) {
    case ActivationKind::kNone: return "none";
    case ActivationKind::kClamp: return "clamp";
    case ActivationKind::kLeakyRelu: return "leaky_relu";
    case ActivationKind::kSigmoid: return "sigmoid";
    case ActivationKind::kTanh: return "tanh";
    case ActivationKind::kSilu: return "silu";
    case ActivationKind::kGelu: return "gelu";
    case ActivationKind::kGeluTanh: return "gelu_tanh";
    case ActivationKind::kHardSigmoid: return "hard_sigmoid";
    case ActivationKind::kHardSwish: return "hard_swish";
  }
  // clang-format on
  return "";
}

// An enum that C++ defines, and that the schema holds in a ubyte.
struct NativeEnum {
  std::string_view kind;
  std::string_view field;
  std::string_view (*name)(uint8_t value);  // Empty for a number that names nothing.
};

constexpr NativeEnum kNativeEnums[] = {
    {"DataType", "dtype",
     [](uint8_t value) {
       const auto dtype = static_cast<DataType>(value);
       return SizeOf(dtype) != 0 ? Name(dtype) : "";
     }},
    {"ActivationKind", "kind",
     [](uint8_t value) { return NameOf(static_cast<ActivationKind>(value)); }},
    {"Encoding", "encoding",
     [](uint8_t value) { return value < Codecs().size() ? Codecs()[value]->name : ""; }},
};

template <class Definition>
std::string KindOf(const Definition& definition) {
  return definition.name()->str().substr(kNamespace.size());
}

// Notes which fields a plan sets, and the values of those that are one byte.
class Survey {
 public:
  Survey() {
    for (const reflection::Object* object : *Schema().objects()) {
      Type& type = types_.emplace_back(Type{object, object->is_struct()});
      for (const reflection::Field* field : *object->fields()) {
        if (field->deprecated()) continue;
        const reflection::Type& held = *field->type();
        const bool is_vector = held.base_type() == reflection::Vector;
        type.fields.push_back({field, field->offset(), is_vector,
                               is_vector ? held.element() : held.base_type(), held.index()});
      }
    }
  }

  std::vector<Feature> Of(const void* root) {
    const auto type = std::ranges::find(types_, Schema().root_table(), &Type::object);
    Visit(*type, static_cast<const uint8_t*>(root));
    std::set<Feature> features;
    for (const Type& each : types_) {
      for (const Field& field : each.fields) List(each, field, features);
    }
    return {features.begin(), features.end()};
  }

 private:
  struct Field {
    const reflection::Field* schema;
    uint16_t offset;
    bool is_vector;
    reflection::BaseType held;  // Of the elements, for a vector.
    int32_t index;              // Of the object or the enum that it holds, or -1.
    bool is_set = false;
    std::bitset<256> values;
  };
  struct Type {
    const reflection::Object* object;
    bool is_struct;
    std::vector<Field> fields;
  };

  static const uint8_t* Follow(const uint8_t* offset) {
    return offset + flatbuffers::ReadScalar<flatbuffers::uoffset_t>(offset);
  }

  void Visit(Type& type, const uint8_t* object) {
    const auto* table = reinterpret_cast<const Table*>(object);
    for (Field& field : type.fields) {
      const uint8_t* at =
          type.is_struct ? object + field.offset : table->GetAddressOf(field.offset);
      if (at == nullptr) continue;
      field.is_set = true;
      if (field.held == reflection::Union) {
        VisitMember(field, *table, at);
      } else if (field.held == reflection::Obj || field.held == reflection::UByte ||
                 field.held == reflection::UType) {
        field.is_vector ? VisitVector(field, Follow(at)) : VisitValue(field, at);
      }
    }
  }

  // The field before a union says which member it holds.
  void VisitMember(const Field& field, const Table& table, const uint8_t* at) {
    const auto tag = table.GetField<uint8_t>(field.offset - sizeof(flatbuffers::voffset_t), 0);
    const reflection::EnumVal* member =
        Schema().enums()->Get(field.index)->values()->LookupByKey(tag);
    if (tag != 0 && member != nullptr) Visit(types_[member->union_type()->index()], Follow(at));
  }

  void VisitVector(Field& field, const uint8_t* vector) {
    size_t step = 1;
    if (field.held == reflection::Obj) {
      const Type& type = types_[field.index];
      step = type.is_struct ? type.object->bytesize() : sizeof(flatbuffers::uoffset_t);
    }
    const auto size = flatbuffers::ReadScalar<flatbuffers::uoffset_t>(vector);
    for (size_t i = 0; i < size; ++i) VisitValue(field, vector + sizeof size + i * step);
  }

  void VisitValue(Field& field, const uint8_t* at) {
    if (field.held != reflection::Obj) return static_cast<void>(field.values.set(*at));
    Type& type = types_[field.index];
    Visit(type, type.is_struct ? at : Follow(at));
  }

  static void List(const Type& type, const Field& field, std::set<Feature>& features) {
    if (!field.is_set) return;
    const std::string_view name = field.schema->name()->string_view();
    // A struct can never gain a field, and a union's tag goes with the union.
    if (!type.is_struct && field.held != reflection::UType)
      features.insert({KindOf(*type.object), std::string(name), true});
    if (field.values.none()) return;
    if (field.index >= 0) {
      const reflection::Enum& choices = *Schema().enums()->Get(field.index);
      for (const reflection::EnumVal* choice : *choices.values()) {
        if (field.values[choice->value()])
          features.insert({KindOf(choices), choice->name()->str()});
      }
      return;
    }
    for (const NativeEnum& native : kNativeEnums) {
      for (size_t value = 0; native.field == name && value < field.values.size(); ++value) {
        if (field.values[value] && !native.name(value).empty())
          features.insert({std::string(native.kind), std::string(native.name(value))});
      }
    }
  }

  std::vector<Type> types_;
};

// The schema's lists are sorted by name. This allocates nothing, since every load calls it often.
template <class Definition>
const Definition* Find(const flatbuffers::Vector<flatbuffers::Offset<Definition>>& sorted,
                       std::string_view name, size_t prefix_size = 0) {
  for (uint32_t begin = 0, end = sorted.size(); begin < end;) {
    const uint32_t middle = (begin + end) / 2;
    const int order = sorted[middle]->name()->string_view().substr(prefix_size).compare(name);
    if (order == 0) return sorted[middle];
    order < 0 ? begin = middle + 1 : end = middle;
  }
  return nullptr;
}

// In a new process, each step of each search would otherwise wait for memory.
void PrefetchSchema() {
  constexpr size_t kCacheLine = 64;
  const volatile uint8_t* bytes = fb::PlanBinarySchema::data();  // A hint would map no page.
  for (size_t at = 0; at < fb::PlanBinarySchema::size(); at += kCacheLine)
    static_cast<void>(bytes[at]);
}

bool IsKnown(std::string_view feature) {
  const size_t dot = feature.find('.');
  if (dot == std::string_view::npos) return false;
  const std::string_view kind = feature.substr(0, dot);
  const std::string_view member = feature.substr(dot + 1);
  if (const auto* native = std::ranges::find(kNativeEnums, kind, &NativeEnum::kind);
      native != std::end(kNativeEnums)) {
    for (int value = 0; value <= UINT8_MAX && !member.empty(); ++value) {
      if (native->name(value) == member) return true;
    }
    return false;
  }
  if (const reflection::Object* object = Find(*Schema().objects(), kind, kNamespace.size()))
    return Find(*object->fields(), member) != nullptr;
  const reflection::Enum* choices = Find(*Schema().enums(), kind, kNamespace.size());
  return choices != nullptr &&
         std::any_of(choices->values()->begin(), choices->values()->end(),
                     [&](const auto* choice) { return choice->name()->string_view() == member; });
}

}  // namespace

std::vector<Feature> FeaturesOf(const fb::Plan& plan) { return Survey().Of(&plan); }

std::string FeatureList(const fb::Plan& plan) {
  std::string list;
  for (const Feature& feature : FeaturesOf(plan)) list += feature.name() + '\n';
  return list;
}

void RequireFeatures(std::string_view list) {
  constexpr size_t kMostShown = 8;
  constexpr size_t kLongestName = 80;
  if (!list.empty()) PrefetchSchema();
  std::vector<std::string_view> lacking;
  while (!list.empty() && lacking.size() <= kMostShown) {
    const std::string_view feature = list.substr(0, list.find('\n'));
    list.remove_prefix(std::min(feature.size() + 1, list.size()));
    if (!IsKnown(feature)) lacking.push_back(feature.substr(0, kLongestName));
  }
  if (lacking.empty()) return;
  if (lacking.size() > kMostShown) lacking.back() = "...";
  throw Error(Code::kUnsupported,
              "the model needs {} that this runtime lacks: {}; use a newer runtime, or compile the "
              "model with the atc of this release",
              lacking.size() == 1 ? "a feature" : "features", Join(lacking));
}

}  // namespace rt2
