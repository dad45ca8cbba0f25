#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ge {

// The flags of an error budget, as the user wrote them.
struct BudgetOptions {
  std::optional<double> max_error;
  std::vector<std::string> samples;
  std::string error_measure;  // FILE.py:FUNCTION
};

}  // namespace ge
