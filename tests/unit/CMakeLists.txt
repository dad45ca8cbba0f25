find_package(GTest REQUIRED)

# One test program for each room, from the folder of that name.
function(omkit_add_unit_tests room)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${room}/*.cc)
  if(sources)
    add_executable(${room}_test ${sources})
    target_link_libraries(${room}_test PRIVATE ${ARGN} GTest::gmock_main)
    add_test(NAME ${room} COMMAND ${room}_test --gtest_brief=1)
  endif()
endfunction()

omkit_add_unit_tests(runtime_rt2 rt2)
if(NOT OMKIT_RUNTIME_ONLY)
  omkit_add_unit_tests(cache omkit_cache)
  omkit_add_unit_tests(compiler ge_compiler)
  add_subdirectory(${PROJECT_SOURCE_DIR}/docs/examples/cpp examples)
endif()
