// What a pass learns from the compiler beyond the graph's structure: constants and options.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "compiler/caching/details.h"
#include "compiler/passes/pass_context.h"
#include "compiler/serial/constant_table.h"

namespace ge {

// Hears which constants of the model are looked into while it lives.
class ConstantReads final : public ConstantReadObserver {
 public:
  // `current` is null for a query, which is given no graph. `earlier` are the tables of the passes
  // that have run in Python, whose plug-ins may have kept a tensor.
  ConstantReads(const ConstantTable* current,
                const std::vector<std::shared_ptr<const ConstantTable>>& earlier)
      : current_(current), earlier_(earlier) {}

  const std::set<uint32_t>& ids() const { return ids_; }
  bool read_one_of_an_earlier_graph() const { return read_earlier_; }

 private:
  void OnRead(const Tensor& tensor) override;

  const ConstantTable* current_;
  const std::vector<std::shared_ptr<const ConstantTable>>& earlier_;
  std::set<uint32_t> ids_;
  bool read_earlier_ = false;
};

void AddPassReads(const PassContext& context, const ConstantTable& constants,
                  const std::set<uint32_t>& ids, CallbackDetails& details);

// Which of those reads would come out otherwise now; empty if none would.
std::string FirstChangedRead(const PassContext& context, const ConstantTable& constants,
                             const CallbackDetails& details);

}  // namespace ge
