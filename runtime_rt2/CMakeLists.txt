file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(rt2 SHARED ${sources})
omkit_add_schemas(rt2)
target_link_libraries(rt2 PRIVATE Threads::Threads)
# Unoptimised kernels are too slow to test with, even in a debug build.
target_compile_options(rt2 PRIVATE -O2)
