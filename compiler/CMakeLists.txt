file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(ge_compiler SHARED ${sources})
# A cached build rounds all weights again, and only at this level does GCC vectorise that.
set_source_files_properties(budget/byte_weights.cc PROPERTIES COMPILE_OPTIONS -O3)
omkit_add_schemas(ge_compiler)
include(caching/source_digest.cmake)
include(report/page.cmake)
# --verify reads .npz files.
target_link_libraries(ge_compiler PRIVATE rt2_npy omkit::shared_z)
# Whole, so that `atc cache` finds here the parts that a compile does not use.
target_link_libraries(ge_compiler PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,omkit_cache>)
target_link_libraries(ge_compiler PUBLIC rt2 PRIVATE ${CMAKE_DL_LIBS})
# Clang leaves the sanitizers' symbols for the program to bring.
if(NOT OMKIT_FUZZ)
  target_link_options(ge_compiler PRIVATE LINKER:--no-undefined)
endif()
