// What the console says about a pass.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/report/compile_report.h"

namespace ge {

std::vector<std::string> Explain(const PassOutcome& pass);   // For --explain.
std::vector<std::string> Warnings(const PassOutcome& pass);  // What is said even without it.

std::string Counted(size_t count, std::string_view noun);  // "1 fusion", "2 fusions".

}  // namespace ge
