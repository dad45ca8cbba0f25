#include "compiler/budget/choice.h"

#include "cache/entry/flat.h"
#include "compiler/budget/choice_generated.h"

namespace ge {
namespace {

namespace stored = fb::budget;

std::vector<float> Floats(const flatbuffers::Vector<float>* list) {
  return {list->data(), list->data() + list->size()};
}

}  // namespace

std::string Encode(const Choice& choice) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<flatbuffers::String>> names;
  for (const std::string& name : choice.int16_nodes) names.push_back(builder.CreateString(name));
  std::vector<flatbuffers::Offset<stored::QuantizerPair>> pairs;
  for (const QuantizerPair& pair : choice.pairs) {
    std::vector<stored::Reader> readers;
    for (const auto [node, port] : pair.readers) readers.emplace_back(node, port);
    pairs.push_back(stored::CreateQuantizerPairDirect(builder, &readers, pair.range.scale,
                                                      pair.range.zero, &pair.gains, &pair.shifts));
  }
  std::vector<flatbuffers::Offset<stored::Product>> products;
  for (const ByteProduct& product : choice.products)
    products.push_back(stored::CreateProductDirect(builder, product.node, &product.correction));
  std::vector<stored::BlockProduct> blocks;
  for (const auto [node, bits] : choice.block_products) blocks.emplace_back(node, bits);
  const BudgetOutcome& outcome = choice.outcome;
  std::vector<flatbuffers::Offset<stored::Layer>> layers;
  for (const BudgetOutcome::Layer& layer : outcome.layers) {
    layers.push_back(stored::CreateLayerDirect(builder, layer.name.c_str(), layer.op.c_str(),
                                               layer.format.c_str(), layer.share_of_error,
                                               layer.share_of_cost, layer.note.c_str()));
  }
  return cache::Finished(
      builder, stored::CreateChoiceDirect(builder, &names, &pairs, &products, choice.integer_biases,
                                          choice.used_spares, outcome.error, outcome.choosing_error,
                                          outcome.rejections, &layers, &blocks));
}

Choice DecodeChoice(const std::string& bytes) {
  const auto& root = cache::VerifiedRoot<stored::Choice>(bytes);
  Choice choice = {.integer_biases = root.integer_biases(),
                   .used_spares = root.used_spares(),
                   .outcome = {.error = root.error(),
                               .choosing_error = root.choosing_error(),
                               .rejections = root.rejections()}};
  for (const flatbuffers::String* name : *root.int16_nodes())
    choice.int16_nodes.insert(name->str());
  for (const stored::QuantizerPair* pair : *root.pairs()) {
    choice.pairs.push_back({.range = {pair->scale(), pair->zero()},
                            .gains = Floats(pair->gains()),
                            .shifts = Floats(pair->shifts())});
    for (const stored::Reader* reader : *pair->readers())
      choice.pairs.back().readers.push_back({reader->node(), reader->port()});
  }
  for (const stored::Product* product : *root.products())
    choice.products.push_back({product->node(), Floats(product->correction())});
  for (const stored::BlockProduct* product : *root.block_products())
    choice.block_products.push_back({product->node(), product->bits()});
  for (const stored::Layer* layer : *root.layers()) {
    choice.outcome.layers.push_back({layer->name()->str(), layer->op()->str(),
                                     layer->format()->str(), layer->share_of_error(),
                                     layer->share_of_cost(), layer->note()->str()});
  }
  return choice;
}

}  // namespace ge
