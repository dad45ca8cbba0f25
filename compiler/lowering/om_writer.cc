#include "compiler/lowering/om_writer.h"

#include <span>

#include "compiler/lowering/evaluate.h"
#include "compiler/lowering/lowered_model.h"

namespace ge {

OmSummary WriteOm(const Graph& graph, const LoweringOptions& options,
                  const rt2::OmStream::Sink& sink, RewriteObserver* observer,
                  std::span<const std::unique_ptr<Graph>> gear_graphs, const Defaults& defaults) {
  const LoweredModel model =
      LowerModel(graph, options, kEvaluator, observer, gear_graphs, defaults);
  rt2::OmStream stream(sink, model.plan, model.weights.byte_count());
  model.weights.Write(kEvaluator, [&](uint64_t offset, std::span<const std::byte> bytes) {
    stream.WriteWeight(offset, bytes);
  });
  stream.Finish();
  return {model.steps, model.plan.size(), model.weights.byte_count(), model.copied_states};
}

std::vector<std::byte> OmBytes(const Graph& graph, const LoweringOptions& options,
                               std::span<const std::unique_ptr<Graph>> gear_graphs) {
  std::vector<std::byte> file;
  WriteOm(
      graph, options,
      [&](std::span<const std::byte> bytes) {
        file.insert(file.end(), bytes.begin(), bytes.end());
      },
      nullptr, gear_graphs);
  return file;
}

}  // namespace ge
