# pyatc runs the same command line inside its interpreter.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(atc_command STATIC ${sources})
target_link_libraries(atc_command PUBLIC ge_compiler)
target_compile_definitions(atc_command PRIVATE OMKIT_VERSION="${PROJECT_VERSION}")

add_executable(atc main.cc)
target_link_libraries(atc PRIVATE atc_command)
