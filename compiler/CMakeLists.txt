file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(ge_compiler SHARED ${sources})
omkit_add_schemas(ge_compiler)
target_link_libraries(ge_compiler PUBLIC rt2 PRIVATE ${CMAKE_DL_LIBS})
