# The component "package" adds the compiler and the ge package to the runtime's files. In a wheel
# their prefix is the package's own folder.
install(DIRECTORY ge/ DESTINATION . COMPONENT package PATTERN __pycache__ EXCLUDE)
install(TARGETS _bridge _rt2 DESTINATION . COMPONENT package)

set_target_properties(ge_compiler PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS ge_compiler DESTINATION lib COMPONENT package)
set_target_properties(atc PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS atc DESTINATION bin COMPONENT package)
install(DIRECTORY ../compiler DESTINATION include COMPONENT package FILES_MATCHING PATTERN *.h)
install(DIRECTORY ../runtime_rt2/base DESTINATION include/runtime_rt2 COMPONENT package
  FILES_MATCHING PATTERN *.h)

# The programs on PATH are native too: a Python launcher would take longer than a cached compile.
if(SKBUILD)
  foreach(folder site-packages dist-packages)
    set_property(TARGET atc omrun APPEND PROPERTY INSTALL_RPATH
      $ORIGIN/../lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/${folder}/ge/lib)
  endforeach()
  install(TARGETS atc omrun DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT package)
endif()
