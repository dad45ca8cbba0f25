# zlib is linked statically, so that omrun needs nothing but librt2 and the C and C++ runtimes.
omkit_require_header(zlib.h zlib1g-dev)
omkit_require_library(z zlib1g-dev libz.a)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(omrun ${sources})
target_link_libraries(omrun PRIVATE rt2 omkit::z)
target_compile_definitions(omrun PRIVATE OMKIT_VERSION="${PROJECT_VERSION}")
