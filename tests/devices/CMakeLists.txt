# Devices for the tests. They lie beside librt2, where it looks for them, and are never installed.
add_library(rt2_shadow MODULE shadow/memory.cc shadow/shadow_device.cc shadow/steps.cc)
target_link_libraries(rt2_shadow PRIVATE rt2)
target_compile_options(rt2_shadow PRIVATE -O2)

foreach(kind unversioned otherversion unlinked)
  add_library(rt2_${kind} MODULE foreign_library.c)
  string(TOUPPER ${kind} macro)
  target_compile_definitions(rt2_${kind} PRIVATE ${macro})
endforeach()

add_library(omkit_driver_testnpu MODULE testnpu_driver.cc)
target_link_libraries(omkit_driver_testnpu PRIVATE rt2)

# The tests build these against an installed runtime. Here they get the warnings and the linter.
add_library(c_drivers OBJECT probe_driver.c ${PROJECT_SOURCE_DIR}/docs/examples/driver/acme.c)
target_include_directories(c_drivers PRIVATE ${PROJECT_SOURCE_DIR}/runtime_rt2/custom)

add_executable(rt2_exit_beside_parts exit_beside_parts.cc)
target_link_libraries(rt2_exit_beside_parts PRIVATE rt2 Threads::Threads)
