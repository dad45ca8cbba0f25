# libFuzzer targets. They link only with clang and OMKIT_FUZZ; other builds just compile them.
function(omkit_add_fuzzer name)
  if(OMKIT_FUZZ)
    add_executable(fuzz_${name} ${name}.cc)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cc)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
endfunction()

omkit_add_fuzzer(om_loader rt2)
