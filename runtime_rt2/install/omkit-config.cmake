# find_package(omkit) defines omkit::rt2 (the C++ API) and omkit::ascendcl (the ACL C API).
include(${CMAKE_CURRENT_LIST_DIR}/omkit-targets.cmake)
