# Embeds the report's page in the library.
set(page ${CMAKE_CURRENT_LIST_DIR}/page.html)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} html)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/compiler/report/page_generated.h @ONLY CONTENT
  "#pragma once\n#include <string_view>\ninline constexpr std::string_view kReportPage = R\"page(@html@)page\";\n")
