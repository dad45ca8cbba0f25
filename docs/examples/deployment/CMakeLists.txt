cmake_minimum_required(VERSION 3.16)
project(infer C CXX)

find_package(omkit REQUIRED)

add_executable(infer_cpp infer.cc)
target_link_libraries(infer_cpp omkit::rt2)

add_executable(infer_acl infer.c)
target_link_libraries(infer_acl omkit::ascendcl)
