# Gives a target the library search path ARGN once it is installed in `destination`.
#
# CMake would make room for that path by padding the build tree's with empty entries, and to the
# loader an empty entry is the working folder. So the build tree's path is spelled out, with the
# installed one at its end, and is cut down to that after the file is installed.
function(omkit_set_search_path target destination component)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${ARGN})
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  if(NOT IS_ABSOLUTE ${destination})
    set(destination "\${CMAKE_INSTALL_PREFIX}/${destination}")
  endif()
  list(JOIN ARGN ":" path)
  install(CODE "file(RPATH_SET FILE \"\$ENV{DESTDIR}${destination}/$<TARGET_FILE_NAME:${target}>\"
    NEW_RPATH [[${path}]])" COMPONENT ${component})
endfunction()
