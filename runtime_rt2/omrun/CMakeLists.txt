file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(omrun ${sources})
target_link_libraries(omrun PRIVATE rt2 rt2_npy omkit::z)
target_compile_definitions(omrun PRIVATE OMKIT_VERSION="${PROJECT_VERSION}")
