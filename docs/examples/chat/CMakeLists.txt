cmake_minimum_required(VERSION 3.16)
project(chat CXX)

find_package(omkit REQUIRED)

add_executable(chat chat.cc)
target_link_libraries(chat omkit::rt2)
