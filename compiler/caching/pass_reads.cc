#include "compiler/caching/pass_reads.h"

#include <algorithm>

#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

std::string ChecksumOf(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes();
  const cache::Checksum checksum =
      cache::ChecksumOf({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  return {checksum.data(), checksum.size()};
}

cache::Digest OptionDigest(const OptionValues& options, const std::string& key) {
  cache::Hasher hasher;
  hasher.Add(key);
  if (const auto option = options.find(key); option != options.end()) hasher.Add(option->second);
  return hasher.Finish();
}

std::string DescribeConstant(Graph& graph, const ConstantTable& constants, uint32_t id) {
  for (const Graph* part : WithSubgraphs(graph)) {
    for (const Node* node : part->Nodes()) {
      const Tensor* value = node->output_count() == 1 ? node->output()->constant() : nullptr;
      if (value != nullptr && constants.Find(*value) == id) {
        return rt2::Text("the constant '{}'", node->name());
      }
    }
  }
  return "a constant";
}

}  // namespace

void ConstantReads::OnRead(const Tensor& tensor) {
  const std::optional<uint32_t> id = current_ != nullptr ? current_->Find(tensor) : std::nullopt;
  if (id) {
    ids_.insert(*id);
  } else if (!read_earlier_) {
    read_earlier_ = std::any_of(earlier_.begin(), earlier_.end(),
                                [&](const auto& table) { return table->Find(tensor).has_value(); });
  }
}

void AddPassReads(const PassContext& context, const ConstantTable& constants,
                  const std::set<uint32_t>& ids, CallbackDetails& details) {
  for (const uint32_t id : ids) details.constants[id] = ChecksumOf(constants.tensors()[id]);
  for (const std::string& key : context.options_read()) {
    details.options[key] = OptionDigest(context.options(), key);
  }
}

std::string FirstChangedRead(const PassContext& context, const ConstantTable& constants,
                             const CallbackDetails& details) {
  for (const auto& [key, value] : details.options) {
    if (OptionDigest(context.options(), key) != value) {
      return rt2::Text("the option {} changed", key);
    }
  }
  for (const auto& [id, checksum] : details.constants) {
    if (id >= constants.tensors().size() || ChecksumOf(constants.tensors()[id]) != checksum) {
      return DescribeConstant(context.graph(), constants, id) + " changed";
    }
  }
  return "";
}

}  // namespace ge
