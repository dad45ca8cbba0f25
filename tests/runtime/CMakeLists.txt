add_executable(rt2_stress programs/stress.cc)
target_link_libraries(rt2_stress PRIVATE rt2 Threads::Threads)

add_executable(rt2_exit_beside_runs programs/exit_beside_runs.cc)
target_link_libraries(rt2_exit_beside_runs PRIVATE rt2 Threads::Threads)

add_executable(rt2_call_cost programs/call_cost.cc)
target_link_libraries(rt2_call_cost PRIVATE rt2 ascendcl)

add_executable(rt2_throughput programs/throughput.cc)
target_link_libraries(rt2_throughput PRIVATE rt2 rt2_npy omkit::z Threads::Threads)

# The tests build these against an installed runtime. Here they get the warnings and the linter.
add_library(acl_clients OBJECT programs/acl_client.c programs/acl_tool.cc
  ${PROJECT_SOURCE_DIR}/docs/examples/deployment/infer.c)
target_link_libraries(acl_clients PRIVATE ascendcl)
add_library(native_op_example OBJECT ${PROJECT_SOURCE_DIR}/docs/examples/custom_ops/native/nms.c)
target_include_directories(native_op_example PRIVATE ${PROJECT_SOURCE_DIR}/runtime_rt2/custom)

add_executable(acl_device_memory programs/acl_device_memory.c)
target_link_libraries(acl_device_memory PRIVATE ascendcl)
