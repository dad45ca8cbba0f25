# Each driver is a library of its own beside librt2. It loads its vendor's libraries at run time.
function(omkit_add_driver name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  set(driver omkit_driver_${name})
  add_library(${driver} MODULE ${sources})
  target_link_libraries(${driver} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${driver} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  install(TARGETS ${driver} DESTINATION lib COMPONENT runtime)
  omkit_set_search_path(${driver} lib runtime $ORIGIN)
endfunction()

# Our ACL headers give the functions' types, so this needs nothing of Huawei's to build.
omkit_add_driver(ascend)
target_include_directories(omkit_driver_ascend PRIVATE ../acl/include)

# ONNX Runtime has had this header since 1.23, and so has what the driver calls.
if(NOT EXISTS "${OMKIT_ONNXRUNTIME_HEADERS}/onnxruntime_ep_c_api.h")
  unset(OMKIT_ONNXRUNTIME_HEADERS CACHE)
endif()
find_path(OMKIT_ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_path(OMKIT_INCLUDE_libprotozero_dev protozero/pbf_reader.hpp)
if(NOT OMKIT_ONNXRUNTIME_HEADERS OR NOT OMKIT_INCLUDE_libprotozero_dev)
  return()
endif()
omkit_add_driver(qnn)
target_include_directories(omkit_driver_qnn SYSTEM PRIVATE
  ${OMKIT_ONNXRUNTIME_HEADERS} ${OMKIT_INCLUDE_libprotozero_dev})
target_compile_definitions(omkit_driver_qnn PRIVATE ORT_API_MANUAL_INIT)
install(FILES /usr/share/doc/libprotozero-dev/copyright DESTINATION licences
  RENAME libprotozero-dev.txt OPTIONAL COMPONENT runtime)
install(FILES ${OMKIT_ONNXRUNTIME_HEADERS}/LICENSE DESTINATION licences
  RENAME onnxruntime.txt OPTIONAL COMPONENT runtime)

# The driver looks for the vendor's packages in qnn/ beside itself. These links are not installed.
if(Python_EXECUTABLE AND NOT CMAKE_CROSSCOMPILING)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('platlib'))"
    OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/qnn)
  foreach(package onnxruntime onnxruntime_qnn)
    file(CREATE_LINK ${packages}/${package} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/qnn/${package} SYMBOLIC)
  endforeach()
endif()
