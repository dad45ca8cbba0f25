cmake_minimum_required(VERSION 3.25)
project(omkit VERSION 0.1.0 LANGUAGES C CXX)

option(OMKIT_RUNTIME_ONLY "Build only the runtime and its programs" OFF)
option(OMKIT_PYTHON "Build the ge package and the Python bridge" ON)
option(OMKIT_TESTS "Build the unit tests" ON)
option(OMKIT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The hot loops are written with Highway, so -O3 would only add size and build time.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${OMKIT_WERROR})
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
# GCC 12 reports overlaps that do not exist in std::string's operator+ (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
add_link_options(LINKER:--as-needed LINKER:-Bsymbolic-functions)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

# The build tree has the layout of an installed package, so libraries find each other alike in both.
set(OMKIT_PACKAGE_DIR ${PROJECT_BINARY_DIR}/site/ge)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${OMKIT_PACKAGE_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(third_party/dependencies.cmake)

add_subdirectory(runtime_rt2)
if(NOT OMKIT_RUNTIME_ONLY)
  add_subdirectory(cache)
  add_subdirectory(compiler)
  add_subdirectory(atc)
  if(OMKIT_PYTHON)
    add_subdirectory(python)
  endif()
endif()
if(OMKIT_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
