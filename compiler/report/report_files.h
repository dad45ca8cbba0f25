#pragma once

#include <string>

#include "compiler/report/compile_report.h"

namespace ge {

// As GE does: in the working folder, or under ASCEND_WORK_PATH.
std::string FusionResultPath();
void WriteFusionResult(const CompileReport& report);

void RequireReportSuffix(const std::string& path);
void WriteReport(const CompileReport& report, const std::string& path);  // JSON or HTML, by suffix.

}  // namespace ge
