# The component "runtime" is all that running an OM needs. It can be moved after it is installed.
include(CMakePackageConfigHelpers)

install(TARGETS omrun DESTINATION bin COMPONENT runtime)
install(TARGETS rt2 ascendcl EXPORT omkit-targets DESTINATION lib COMPONENT runtime)
omkit_set_search_path(omrun bin runtime $ORIGIN/../lib)
omkit_set_search_path(rt2 lib runtime $ORIGIN)
omkit_set_search_path(ascendcl lib runtime $ORIGIN)

install(DIRECTORY acl/include/acl DESTINATION include COMPONENT runtime)
install(FILES custom/omkit_driver.h custom/omkit_op.h DESTINATION include COMPONENT runtime)
install(FILES model.h session.h DESTINATION include/runtime_rt2 COMPONENT runtime)
install(DIRECTORY api DESTINATION include/runtime_rt2 COMPONENT runtime FILES_MATCHING PATTERN *.h)
install(FILES base/data_type.h DESTINATION include/runtime_rt2/base COMPONENT runtime)

# The binaries hold code of these, whose licences ask to be passed on.
foreach(package libcli11-dev libflatbuffers-dev libfmt-dev libhwy-dev libprotozero-dev libxxhash-dev
    zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION licences RENAME ${package}.txt
    OPTIONAL COMPONENT runtime)
endforeach()

install(EXPORT omkit-targets NAMESPACE omkit:: DESTINATION lib/cmake/omkit COMPONENT runtime)
write_basic_package_version_file(omkit-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES install/omkit-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/omkit-config-version.cmake
  DESTINATION lib/cmake/omkit COMPONENT runtime)

foreach(library rt2 ascendcl)
  configure_file(install/library.pc.in ${library}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${library}.pc DESTINATION lib/pkgconfig COMPONENT runtime)
endforeach()
