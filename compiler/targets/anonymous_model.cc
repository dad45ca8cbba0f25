#include "compiler/targets/anonymous_model.h"

#include <cctype>
#include <charconv>
#include <utility>

#include "compiler/onnx/proto/fields.h"
#include "compiler/onnx/proto/message.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

namespace field = onnx::field;
using onnx::Message;
using rt2::Text;

constexpr std::string_view kNodePrefix = "node_";
constexpr std::string_view kTensorPrefix = "tensor_";
constexpr size_t kManyBytes = 4096;

// `edit` says which fields it has replaced or dropped. `out` gets the others as they
// are.
void EditFields(std::string_view bytes, auto& out, const auto& edit) {
  for (Message message(bytes); message.Next(); bytes = message.rest()) {
    const bool edited = edit(message);
    message.Skip();
    if (!edited) out.Append(bytes.substr(0, bytes.size() - message.rest().size()));
  }
}

}  // namespace

std::string OriginalNames::Restore(std::string_view text) const {
  std::string restored;
  while (!text.empty()) {
    const bool is_node = text.starts_with(kNodePrefix);
    const bool starts_word =
        restored.empty() || std::isalnum(static_cast<unsigned char>(restored.back())) == 0;
    if (starts_word && (is_node || text.starts_with(kTensorPrefix))) {
      const std::vector<std::string>& names = is_node ? nodes : tensors;
      size_t index = names.size();
      const char* end =
          std::from_chars(text.data() + (is_node ? kNodePrefix : kTensorPrefix).size(),
                          text.data() + text.size(), index)
              .ptr;
      if (index < names.size() && !names[index].empty()) {
        restored += names[index];
        text.remove_prefix(end - text.data());
        continue;
      }
    }
    restored += text.front();
    text.remove_prefix(1);
  }
  return restored;
}

void AnonymousModel::Rope::Copy(std::string_view bytes) {
  if (pieces_.empty() || !std::holds_alternative<std::string>(pieces_.back()))
    pieces_.emplace_back(std::string());
  std::get<std::string>(pieces_.back()) += bytes;
  size_ += bytes.size();
}

void AnonymousModel::Rope::Append(std::string_view bytes) {
  if (bytes.size() < kManyBytes) return Copy(bytes);
  pieces_.emplace_back(bytes);
  size_ += bytes.size();
}

void AnonymousModel::Rope::AppendText(uint32_t field, std::string_view text) {
  Copy(onnx::FieldHead(field, text.size()));
  Copy(text);
}

void AnonymousModel::Rope::AppendMessage(uint32_t field, const Rope& message) {
  Copy(onnx::FieldHead(field, message.size_));
  for (const auto& piece : message.pieces_) {
    if (const auto* own = std::get_if<std::string>(&piece)) {
      Copy(*own);
    } else {
      Append(std::get<std::string_view>(piece));
    }
  }
}

std::vector<std::string_view> AnonymousModel::Rope::Pieces() const {
  std::vector<std::string_view> views;
  for (const auto& piece : pieces_)
    views.push_back(std::visit([](const auto& bytes) { return std::string_view(bytes); }, piece));
  return views;
}

AnonymousModel::AnonymousModel(std::string_view onnx) {
  const std::string_view graph = onnx::FindBytes(onnx, field::model::kGraph);
  size_t inputs = 0;
  size_t outputs = 0;
  for (Message message(graph); message.Next();) {
    const bool is_input = message.field() == field::graph::kInput;
    if (!is_input && message.field() != field::graph::kOutput) continue;
    tensors_.emplace(onnx::FindBytes(message.Bytes(), field::value_info::kName),
                     is_input ? Text("input{}", inputs++) : Text("output{}", outputs++));
  }
  EditFields(onnx, model_, [](const Message& message) {
    return message.field() != field::model::kIrVersion && message.field() != field::model::kOpset;
  });
  model_.AppendMessage(field::model::kGraph, GraphOf(graph, nodes_));
}

std::vector<std::string_view> AnonymousModel::Pieces() const { return model_.Pieces(); }

cache::Digest AnonymousModel::Digest(WeightDigests& known) const {
  cache::Hasher hasher;
  for (const std::string_view piece : Pieces()) {
    const auto [digest, is_new] = known.try_emplace(cache::ChecksumOf(piece));
    if (is_new) digest->second = cache::Sha256(piece);
    hasher.Add(digest->second);
  }
  return hasher.Finish();
}

const std::string& AnonymousModel::TensorName(std::string_view original) {
  const auto [name, is_new] = tensors_.try_emplace(original);
  if (is_new) {
    name->second = Text("{}{}", kTensorPrefix, names_.tensors.size());
    names_.tensors.emplace_back(original);
  }
  return name->second;
}

AnonymousModel::Rope AnonymousModel::Renamed(std::string_view message, uint32_t name_field) {
  Rope out;
  EditFields(message, out, [&](Message& fields) {
    if (fields.field() != name_field) return false;
    out.AppendText(name_field, TensorName(fields.Bytes()));
    return true;
  });
  return out;
}

AnonymousModel::Rope AnonymousModel::Attribute(std::string_view attribute) {
  Rope out;
  EditFields(attribute, out, [&](Message& message) {
    if (message.field() != field::attribute::kGraph) return false;
    std::vector<Node> inner;
    out.AppendMessage(field::attribute::kGraph, GraphOf(message.Bytes(), inner));
    return true;
  });
  return out;
}

AnonymousModel::Rope AnonymousModel::NodeOf(std::string_view original, Node& node) {
  node.name = Text("{}{}", kNodePrefix, names_.nodes.size());
  node.type = onnx::FindBytes(original, field::node::kType);
  names_.nodes.emplace_back(onnx::FindBytes(original, field::node::kName));
  Rope out;
  EditFields(original, out, [&](Message& message) {
    const uint32_t at = message.field();
    if (at == field::node::kInput || at == field::node::kOutput) {
      std::vector<std::string>& ports = at == field::node::kInput ? node.inputs : node.outputs;
      out.AppendText(at, ports.emplace_back(TensorName(message.Bytes())));
      return true;
    }
    if (at != field::node::kAttribute) return at == field::node::kName;
    out.AppendMessage(at, Attribute(message.Bytes()));
    return true;
  });
  out.AppendText(field::node::kName, node.name);
  return out;
}

AnonymousModel::Rope AnonymousModel::GraphOf(std::string_view graph, std::vector<Node>& nodes) {
  Rope out;
  out.AppendText(field::graph::kName, "part");
  for (Message message(graph); message.Next();) {
    const uint32_t at = message.field();
    if (at == field::graph::kNode) {
      out.AppendMessage(at, NodeOf(message.Bytes(), nodes.emplace_back()));
    } else if (at == field::graph::kInitializer) {
      out.AppendMessage(at, Renamed(message.Bytes(), field::tensor::kName));
    } else if (at == field::graph::kInput || at == field::graph::kOutput ||
               at == field::graph::kValueInfo) {
      out.AppendMessage(at, Renamed(message.Bytes(), field::value_info::kName));
    }
  }
  return out;
}

}  // namespace ge
