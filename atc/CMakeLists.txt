# pyatc runs the same command line inside its interpreter.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(atc_command STATIC ${sources})
target_link_libraries(atc_command PUBLIC ge_compiler)
# CANN has a libge_compiler.so too, and puts it on LD_LIBRARY_PATH. An RPATH comes before that.
target_link_options(atc_command INTERFACE LINKER:--disable-new-dtags)
target_compile_definitions(atc_command PRIVATE OMKIT_VERSION="${PROJECT_VERSION}")

add_executable(atc main.cc)
target_link_libraries(atc PRIVATE atc_command)

# A graph is very many small objects, so a large compile spends a third of its time in glibc's malloc.
# Only the program chooses another: a library must leave that to its host, and so must a sanitizer.
find_library(OMKIT_LIBRARY_mimalloc mimalloc)
if(OMKIT_LIBRARY_mimalloc AND NOT SKBUILD AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND NOT OMKIT_FUZZ)
  target_link_libraries(atc PRIVATE ${OMKIT_LIBRARY_mimalloc})
  target_compile_definitions(atc PRIVATE OMKIT_MIMALLOC)
endif()
