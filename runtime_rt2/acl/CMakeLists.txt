file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(ascendcl SHARED ${sources})
target_include_directories(ascendcl PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(ascendcl PRIVATE rt2 Threads::Threads)
set_target_properties(ascendcl PROPERTIES CXX_VISIBILITY_PRESET hidden)
