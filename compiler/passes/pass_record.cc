#include "compiler/passes/pass_record.h"

#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/passes/pass_record_generated.h"
#include "compiler/serial/decoder.h"
#include "compiler/serial/encoder.h"

namespace ge {
namespace {

using flatbuffers::Offset;
using StoredPath = flatbuffers::Vector<const fb::SubgraphId*>;

class RecordWriter {
 public:
  explicit RecordWriter(const ConstantTable& constants)
      : encoder_(Encoder::Weights::kOutside, &constants), builder_(encoder_.builder()) {}

  PassRecord Write(const Journal& journal, const FuseReport& report) {
    const auto edits = AddEach(journal);
    const auto name = builder_.CreateString(report.pass_name);
    const auto fusions = AddEach(report.fusions);
    const auto misses = AddEach(report.misses);
    PassRecord record = {encoder_.Finish(fb::CreatePassRecord(builder_, encoder_.AddPool(), edits,
                                                              name, report.match_times, fusions,
                                                              misses, report.omitted_misses))};
    encoder_.WriteWeights([&](std::span<const std::byte> bytes) {
      record.weights.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    });
    return record;
  }

 private:
  Offset<StoredPath> Add(const GraphPath& path) {
    if (path.empty()) return 0;
    std::vector<fb::SubgraphId> steps;
    for (const SubgraphId step : path) steps.emplace_back(step.owner, step.index);
    return builder_.CreateVectorOfStructs(steps);
  }

  Offset<fb::AddNode> Add(const change::AddNode& add) {
    const NodeRecipe& recipe = *add.recipe;
    std::vector<fb::ValueId> sources;
    for (const ValueId input : recipe.inputs) sources.emplace_back(input.node, input.port);
    const auto type = builder_.CreateString(recipe.def->name);
    const auto name = builder_.CreateString(recipe.name);
    const auto inputs = builder_.CreateVectorOfStructs(sources);
    const auto attrs = encoder_.Add(recipe.attrs);
    const auto subgraphs = encoder_.AddEach(recipe.subgraphs);
    return fb::CreateAddNode(builder_, type, name, inputs, attrs, recipe.output_count, subgraphs);
  }
  Offset<fb::SetPresence> Add(const change::SetPresence& set) {
    return fb::CreateSetPresence(builder_, set.node, set.present);
  }
  Offset<fb::SetInput> Add(const change::SetInput& set) {
    const fb::ValueId value(set.value.node, set.value.port);
    return fb::CreateSetInput(builder_, set.node, set.port, &value, set.port_count);
  }
  Offset<fb::SetControlEdge> Add(const change::SetControlEdge& set) {
    return fb::CreateSetControlEdge(builder_, set.before, set.after, set.present);
  }
  Offset<fb::SetAttr> Add(const change::SetAttr& set) {
    const auto key = builder_.CreateString(set.key);
    return fb::CreateSetAttr(builder_, set.node, key,
                             set.value != nullptr ? encoder_.Add("", *set.value) : 0);
  }
  Offset<fb::SetType> Add(const change::SetType& set) {
    const fb::ValueId value(set.value.node, set.value.port);
    return fb::CreateSetType(builder_, &value, encoder_.Add(*set.type));
  }
  Offset<fb::SetName> Add(const change::SetName& set) {
    const fb::ValueId value(set.value.node, set.value.port);
    return fb::CreateSetName(builder_, &value, builder_.CreateString(set.name));
  }
  Offset<fb::PushCheck> Add(const change::PushCheck& push) {
    return fb::CreatePushCheck(builder_, push.check != nullptr ? encoder_.Add(*push.check) : 0);
  }

  Offset<fb::Edit> Add(const Edit& edit) {
    const auto graph = Add(edit.graph);
    const auto change =
        std::visit([&](const auto& kind) { return Add(kind).Union(); }, edit.change);
    return fb::CreateEdit(builder_, graph, static_cast<fb::Change>(edit.change.index() + 1),
                          change);
  }

  Offset<fb::Fusion> Add(const Fusion& fusion) {
    const auto graph = Add(fusion.graph);
    const auto before = builder_.CreateVector(fusion.before);
    const auto after = builder_.CreateVector(fusion.after);
    return fb::CreateFusion(builder_, graph, before, after, fusion.journal_size);
  }

  Offset<fb::Miss> Add(const Miss& miss) {
    const auto node = builder_.CreateString(miss.node);
    const auto reason = builder_.CreateString(miss.reason);
    const auto source = builder_.CreateString(miss.source);
    return fb::CreateMiss(builder_, static_cast<uint8_t>(miss.kind), node, reason, source);
  }

  template <class Items>
  auto AddEach(const Items& items) -> Offset<flatbuffers::Vector<decltype(Add(items.front()))>> {
    std::vector<decltype(Add(items.front()))> offsets;
    for (const auto& item : items) offsets.push_back(Add(item));
    return builder_.CreateVector(offsets);
  }

  Encoder encoder_;
  flatbuffers::FlatBufferBuilder& builder_;
};

ValueId ReadValueId(const fb::ValueId* value) { return {value->node(), value->port()}; }

GraphPath ReadPath(const StoredPath* stored) {
  GraphPath path;
  if (stored == nullptr) return path;
  for (const fb::SubgraphId* step : *stored) path.push_back({step->owner(), step->index()});
  return path;
}

template <class Stored>
auto ReadShared(const Stored* stored, const Decoder& decoder) {
  using Result = decltype(decoder.Read(*stored));
  return stored != nullptr ? std::make_shared<Result>(decoder.Read(*stored)) : nullptr;
}

change::AddNode ReadAddNode(const fb::AddNode& add, const Decoder& decoder) {
  auto recipe = std::make_shared<NodeRecipe>();
  recipe->def = OperatorFactory::Get(add.type()->str());
  recipe->name = add.name()->str();
  for (const fb::ValueId* input : *add.inputs()) recipe->inputs.push_back(ReadValueId(input));
  recipe->attrs = decoder.Read(*add.attrs());
  recipe->output_count = add.output_count();
  recipe->subgraphs = decoder.ReadEach(*add.subgraphs());
  return {std::move(recipe)};
}

Change ReadChange(const fb::Edit& edit, const Decoder& decoder) {
  if (const auto* add = edit.change_as_AddNode()) return ReadAddNode(*add, decoder);
  if (const auto* set = edit.change_as_SetPresence())
    return change::SetPresence{set->node(), set->present()};
  if (const auto* set = edit.change_as_SetInput()) {
    return change::SetInput{set->node(), set->port(), ReadValueId(set->value()), set->port_count()};
  }
  if (const auto* set = edit.change_as_SetControlEdge()) {
    return change::SetControlEdge{set->before(), set->after(), set->present()};
  }
  if (const auto* set = edit.change_as_SetAttr()) {
    return change::SetAttr{set->node(), set->key()->str(), ReadShared(set->value(), decoder)};
  }
  if (const auto* set = edit.change_as_SetType()) {
    return change::SetType{ReadValueId(set->value()), ReadShared(set->type(), decoder)};
  }
  if (const auto* set = edit.change_as_SetName()) {
    return change::SetName{ReadValueId(set->value()), set->name()->str()};
  }
  if (const auto* push = edit.change_as_PushCheck())
    return change::PushCheck{ReadShared(push->check(), decoder)};
  ThrowDamaged("an edit");
}

FuseReport ReadReport(const fb::PassRecord& stored) {
  FuseReport report = {.pass_name = stored.pass_name()->str(),
                       .match_times = stored.match_times(),
                       .omitted_misses = stored.omitted_misses()};
  size_t earliest = 0;
  for (const fb::Fusion* fusion : *stored.fusions()) {
    if (fusion->journal_size() < earliest || fusion->journal_size() > stored.edits()->size() ||
        fusion->before()->size() == 0) {
      ThrowDamaged("a fusion");
    }
    earliest = fusion->journal_size();
    report.fusions.push_back({ReadPath(fusion->graph()),
                              {fusion->before()->begin(), fusion->before()->end()},
                              {fusion->after()->begin(), fusion->after()->end()},
                              fusion->journal_size()});
  }
  for (const fb::Miss* miss : *stored.misses()) {
    const auto kind = static_cast<Miss::Kind>(miss->kind());
    if (kind > Miss::Kind::kUnreadDifference) ThrowDamaged("a refusal");
    report.misses.push_back(
        {kind, miss->node()->str(), miss->reason()->str(), miss->source()->str()});
  }
  return report;
}

}  // namespace

PassRecord RecordPass(const PassContext& context, const ConstantTable& constants) {
  return RecordWriter(constants).Write(context.rewriter().journal(), context.report());
}

void ReplayPass(PassRecord record, const ConstantTable& constants, PassContext& context) {
  const auto& stored = VerifiedRoot<fb::PassRecord>(record.journal);
  const auto weights = std::make_shared<std::string>(std::move(record.weights));
  const Decoder decoder(*stored.pool(), {std::as_bytes(std::span(*weights)), weights}, &constants);
  for (const fb::Edit* edit : *stored.edits()) {
    context.rewriter().Replay(ReadPath(edit->graph()), ReadChange(*edit, decoder));
  }
  if (stored.edits()->size() > 0) Verify(context.graph());
  context.report() = ReadReport(stored);
  for (const Fusion& fusion : context.report().fusions) {
    const Graph& part = GraphAt(context.graph(), fusion.graph);
    for (const NodeId id : fusion.before) NodeAt(part, id);
    for (const NodeId id : fusion.after) NodeAt(part, id);
  }
}

}  // namespace ge
