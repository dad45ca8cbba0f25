# Defines ge::SourceDigest, which is a part of every cache key. It has a file of its own, so an edit
# elsewhere recompiles only that. Included, this adds the rule; run as a script, it writes the file.
set(root ${CMAKE_CURRENT_LIST_DIR}/../..)
cmake_path(NORMAL_PATH root)
set(patterns)
foreach(room atc cache compiler python runtime_rt2)
  foreach(suffix cc h fbs py)
    list(APPEND patterns ${root}${room}/*.${suffix})
  endforeach()
endforeach()

if(CMAKE_SCRIPT_MODE_FILE)
  file(GLOB_RECURSE files RELATIVE ${root} ${patterns})
  foreach(name ${files})
    file(SHA256 ${root}${name} digest)
    string(APPEND listing "${digest} ${name}\n")
  endforeach()
  string(SHA256 digest "${listing}")
  file(WRITE ${OUTPUT} "namespace ge {\nconst char* SourceDigest() { return \"${digest}\"; }\n}\n")
else()
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
  set(output ${PROJECT_BINARY_DIR}/generated/source_digest.cc)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -P ${CMAKE_CURRENT_LIST_FILE}
    DEPENDS ${files}
    VERBATIM)
  target_sources(ge_compiler PRIVATE ${output})
endif()
