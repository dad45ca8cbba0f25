# The component "package" adds the compiler and the ge package to the runtime's files. In a wheel
# their prefix is the package's own folder.
install(DIRECTORY ge/ DESTINATION . COMPONENT package PATTERN __pycache__ EXCLUDE)
install(TARGETS _bridge _rt2 DESTINATION . COMPONENT package)
omkit_set_search_path(_bridge . package $ORIGIN/lib)
omkit_set_search_path(_rt2 . package $ORIGIN/lib)

install(TARGETS ge_compiler DESTINATION lib COMPONENT package)
omkit_set_search_path(ge_compiler lib package $ORIGIN)
install(TARGETS atc DESTINATION bin COMPONENT package)
omkit_set_search_path(atc bin package $ORIGIN/../lib)
install(DIRECTORY ../compiler DESTINATION include COMPONENT package FILES_MATCHING PATTERN *.h)
install(FILES ../cache/options.h DESTINATION include/cache COMPONENT package)  # For ge_api.h.
install(DIRECTORY ../runtime_rt2/base DESTINATION include/runtime_rt2 COMPONENT package
  FILES_MATCHING PATTERN *.h)

# The wheel holds code of these too: compiled in, or in the libraries that auditwheel adds.
foreach(package libdlpack-dev liblmdb-dev libssl-dev libzstd-dev nlohmann-json3-dev robin-map-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION licences RENAME ${package}.txt
    OPTIONAL COMPONENT package)
endforeach()
file(GLOB pybind11_licence ${pybind11_DIR}/../../../../pybind11-*.dist-info/licenses/LICENSE)
install(FILES ${pybind11_licence} DESTINATION licences RENAME pybind11.txt COMPONENT package)

# The programs on PATH are native too: a Python launcher would take longer than a cached compile.
if(SKBUILD)
  install(TARGETS atc omrun DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT package)
  set(packages ../lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/set_env.sh)
  omkit_write_set_env(${script} ${packages}/site-packages/ge/cann ${packages}/dist-packages/ge/cann)
  install(FILES ${script} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT package)
  foreach(program atc omrun)
    omkit_set_search_path(${program} ${SKBUILD_SCRIPTS_DIR} package
      $ORIGIN/${packages}/site-packages/ge/lib $ORIGIN/${packages}/dist-packages/ge/lib)
  endforeach()
endif()
