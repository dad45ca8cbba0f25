file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(omkit_cache STATIC ${sources})
omkit_add_schemas(omkit_cache)
target_link_libraries(omkit_cache
  PUBLIC rt2
  PRIVATE omkit::crypto omkit::lmdb omkit::zstd ${CMAKE_DL_LIBS})
# xxHash is inlined there and hashes whole weights, which is too slow unoptimised.
set_source_files_properties(base/digest.cc PROPERTIES COMPILE_OPTIONS -O2)
