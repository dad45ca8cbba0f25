# zlib is linked statically, so that omrun needs nothing but librt2 and the C and C++ runtimes.
omkit_require_header(zlib.h zlib1g-dev)
omkit_require_library(z zlib1g-dev libz.a)

add_library(rt2_npy OBJECT npy.cc zip.cc)  # The compiler uses these too.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(npy|zip)\\.cc$")
add_executable(omrun ${sources})
target_link_libraries(omrun PRIVATE rt2 rt2_npy omkit::z)
target_compile_definitions(omrun PRIVATE OMKIT_VERSION="${PROJECT_VERSION}")
