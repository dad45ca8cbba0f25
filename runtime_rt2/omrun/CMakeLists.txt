add_library(rt2_npy OBJECT npy.cc zip.cc)  # The compiler uses these too.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(npy|zip)\\.cc$")
add_executable(omrun ${sources})
target_link_libraries(omrun PRIVATE rt2 rt2_npy omkit::z)
target_compile_definitions(omrun PRIVATE OMKIT_VERSION="${PROJECT_VERSION}")
