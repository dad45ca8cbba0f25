# Devices share C++ types with librt2, so a library fits only a runtime that was built from the same
# headers. This names those by their hash, which nobody can forget to raise.
if(CMAKE_SCRIPT_MODE_FILE)
  foreach(header ${headers})
    file(SHA256 ${header} hash)
    string(APPEND hashes ${hash})
  endforeach()
  string(SHA256 hash "${hashes}")
  string(SUBSTRING ${hash} 0 12 hash)
  file(WRITE ${output} "#pragma once
namespace rt2 {
inline constexpr char kDeviceInterface[] = \"${version}+${hash}\";
}\n")
  return()
endif()

file(GLOB boundary CONFIGURE_DEPENDS
  api/*.h base/*.h contracts/*.h device/*.h encodings/*.h format/*.h format/*.fbs)
set(header ${PROJECT_BINARY_DIR}/generated/runtime_rt2/device/interface_generated.h)
add_custom_command(
  OUTPUT ${header}
  COMMAND ${CMAKE_COMMAND} "-Dheaders=${boundary}" -Dversion=${PROJECT_VERSION} -Doutput=${header}
    -P ${CMAKE_CURRENT_LIST_FILE}
  DEPENDS ${boundary} ${CMAKE_CURRENT_LIST_FILE}
  VERBATIM)
add_custom_target(rt2_device_interface DEPENDS ${header})
add_dependencies(rt2 rt2_device_interface)
