# install/cann.cmake links these objects again, for each folder where programs expect the library.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(ascendcl_objects OBJECT ${sources})
target_include_directories(ascendcl_objects PRIVATE include)
target_link_libraries(ascendcl_objects PUBLIC rt2 Threads::Threads)
set_target_properties(ascendcl_objects PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(ascendcl SHARED)
target_include_directories(ascendcl PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(ascendcl PRIVATE ascendcl_objects)
