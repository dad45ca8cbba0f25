#include "compiler/caching/key_chain.h"

#include <cstdlib>

#include "compiler/serial/serial.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using cache::Digest;
using cache::Hasher;

std::string DescribeConstant(Graph& graph, const ConstantTable& constants, size_t id) {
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

Digest KeyChain::KeyFor(const Digest& model) const {
  return Hasher().Add(plugins_).Add(model).Finish();
}

void KeyChain::Append(const Digest& request, const Digest* model) {
  if (model != nullptr) key_ = KeyFor(*model);
  input_ = Hasher().Add(input_).Add(request).Finish();
}

void KeyChain::NoteReads(const CallbackDetails& details) {
  Hasher reads;
  for (const StringMap* digests : {&details.constants, &details.options}) {
    reads.Add(digests->size());
    for (const auto& [name, digest] : *digests) reads.Add(name).Add(digest);
  }
  Append(reads.Finish());
}

void PassInput::Update(const PassContext& context) {
  // Most of many passes change nothing, and should not each cost a walk over the graph.
  if (std::exchange(revision_, context.revision()) != context.revision() || revision_ == 0) {
    constants_ = std::make_shared<const ConstantTable>(context.graph());
    structure_ = cache::Sha256(EncodeStructure(context.graph(), *constants_));
  }
  request_ = Hasher().Add(context.pass_name()).Add(context.explaining()).Add(structure_).Finish();
}

std::string ConstantDigest(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes();
  const cache::Checksum checksum =
      cache::ChecksumOf({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  return {checksum.data(), checksum.size()};
}

std::string OptionDigest(const OptionValues& options, const std::string& key) {
  Hasher hasher;
  hasher.Add(key);
  if (const auto option = options.find(key); option != options.end()) hasher.Add(option->second);
  return std::string(hasher.Finish().view());
}

std::string FirstChangedRead(const PassContext& context, const ConstantTable& constants,
                             const CallbackDetails& details) {
  for (const auto& [key, digest] : details.options) {
    if (OptionDigest(context.options(), key) != digest) {
      return rt2::Text("the option {} changed", key);
    }
  }
  for (const auto& [name, digest] : details.constants) {
    const size_t id = std::strtoul(name.c_str(), nullptr, 10);
    if (id >= constants.tensors().size() || ConstantDigest(constants.tensors()[id]) != digest) {
      return DescribeConstant(context.graph(), constants, id) + " changed";
    }
  }
  return "";
}

}  // namespace ge
