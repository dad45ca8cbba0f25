set(OMKIT_PYTHON_PROGRAM ${Python_EXECUTABLE} PARENT_SCOPE)

# Debian's pybind11 2.10 corrupts NumPy 2 arrays, so take the one that this interpreter has.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import pybind11; print(pybind11.get_cmake_dir())"
  OUTPUT_VARIABLE pybind11_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(pybind11 3 CONFIG QUIET HINTS ${pybind11_folder})
if(NOT pybind11_FOUND)
  message(FATAL_ERROR "pybind11 3 is missing: ${Python_EXECUTABLE} -m pip install 'pybind11>=3'")
endif()

# What all the modules know about the GIL. gil/ended_threads.cc says why functions are wrapped.
add_library(python_gil OBJECT gil/ended_threads.cc gil/without_gil.cc)
target_link_libraries(python_gil PRIVATE pybind11::headers Python::Module)
set_target_properties(python_gil PROPERTIES CXX_VISIBILITY_PRESET hidden)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS gil/ended_threads.cc)
file(READ gil/ended_threads.cc wrappers)
string(REGEX MATCHALL "(OMKIT_WRAP\\(|__wrap_)Py[A-Za-z_]+" wrapped "${wrappers}")
list(TRANSFORM wrapped REPLACE "^(OMKIT_WRAP\\(|__wrap_)" "LINKER:--wrap=")
target_link_options(python_gil INTERFACE ${wrapped})
if(Python_VERSION VERSION_LESS 3.11)
  target_compile_options(python_gil INTERFACE -include${CMAKE_CURRENT_SOURCE_DIR}/gil/wrapped_vectorcall.h)
endif()

# Builds the module `name` from the sources in `folder`. Python's own symbols are left undefined: they come
# from the process, which must never hold a second libpython.
function(omkit_add_python_module name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT sources)
    return()
  endif()
  Python_add_library(${name} MODULE WITH_SOABI ${sources})
  target_link_libraries(${name} PRIVATE pybind11::headers python_gil ${ARGN})
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${OMKIT_PACKAGE_DIR})
endfunction()

omkit_add_python_module(_bridge bridge ge_compiler atc_command)
omkit_add_python_module(_rt2 rt2 rt2)

# Fills `folder` with links, so that an edit to the package needs no build.
function(omkit_link_package package folder)
  set(sources ${CMAKE_CURRENT_SOURCE_DIR}/${package})
  file(MAKE_DIRECTORY ${folder})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${sources} ${package}/*)
  list(REMOVE_ITEM entries __pycache__)
  file(GLOB links ${folder}/*)
  foreach(link ${links})
    if(NOT EXISTS ${link})  # Its module has been removed.
      file(REMOVE ${link})
    endif()
  endforeach()
  foreach(entry ${entries})
    file(CREATE_LINK ${sources}/${entry} ${folder}/${entry} SYMBOLIC)
  endforeach()
endfunction()

omkit_link_package(ge ${OMKIT_PACKAGE_DIR})
add_subdirectory(cann)

file(CONFIGURE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/pyatc CONTENT [[#!@Python_EXECUTABLE@
from ge.pyatc import run_program

run_program()
]] @ONLY)
file(CHMOD ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/pyatc PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

include(install.cmake)

# Python cannot load a sanitised module unless the sanitiser's library is preloaded.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set(stubs ${OMKIT_PACKAGE_DIR}/_op_stubs.pyi)
  add_custom_command(
    OUTPUT ${stubs}
    COMMAND ${Python_EXECUTABLE} -B -m ge.es._stubs ${stubs}
    WORKING_DIRECTORY ${OMKIT_PACKAGE_DIR}/..
    DEPENDS _bridge ge_compiler ge/es/_schema.py ge/es/_stubs.py)
  add_custom_target(op_stubs ALL DEPENDS ${stubs})
  install(FILES ${stubs} DESTINATION . COMPONENT package)
endif()
