# The folder "cann", which has the shape that programs written for CANN expect, and set_env.sh, which
# points their variables to it. It holds no symbolic links, because a wheel cannot.
set(cann ${OMKIT_PACKAGE_DIR}/cann)

# Writes a set_env.sh that takes the first of the folders ARGN that exists. A relative one starts
# from the script.
function(omkit_write_set_env script)
  list(TRANSFORM ARGN REPLACE "'" "'\\\\''")
  list(JOIN ARGN "' '" cann_folders)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/set_env.sh.in ${script} @ONLY)
endfunction()

omkit_write_set_env(${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/set_env.sh ${cann})
omkit_write_set_env(${CMAKE_CURRENT_BINARY_DIR}/set_env.sh ../cann)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/set_env.sh DESTINATION bin COMPONENT runtime)
# Samples' own scripts source these two, once ASCEND_HOME_PATH is set.
omkit_write_set_env(${cann}/set_env.sh .)
omkit_write_set_env(${cann}/bin/setenv.bash ..)
install(FILES ${cann}/set_env.sh DESTINATION cann COMPONENT runtime)
install(FILES ${cann}/bin/setenv.bash DESTINATION cann/bin COMPONENT runtime)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/acl/include acl/include/*.h)
foreach(folder include runtime/include acllib/include)
  foreach(header ${headers})
    configure_file(acl/include/${header} ${cann}/${folder}/${header} COPYONLY)
  endforeach()
  install(DIRECTORY acl/include/acl DESTINATION cann/${folder} COMPONENT runtime)
endforeach()

# Each is the whole library, stubs too, since CMake has a program search the folder that it linked from.
foreach(folder lib lib64 devlib runtime/lib64/stub)
  string(MAKE_C_IDENTIFIER ascendcl_${folder} library)
  add_library(${library} SHARED)
  target_link_libraries(${library} PRIVATE ascendcl_objects)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME ascendcl LIBRARY_OUTPUT_DIRECTORY ${cann}/${folder})
  install(TARGETS ${library} DESTINATION cann/${folder} COMPONENT runtime)
  string(REGEX REPLACE "[^/]+" ".." up cann/${folder})
  omkit_set_search_path(${library} cann/${folder} runtime $ORIGIN/${up}/lib)
endforeach()

# The other names are linker scripts, so a program that links several still has one library, with one
# set of handles. They stay out of "lib", the loader's folder, where they would hide Huawei's own.
foreach(folder lib64 devlib runtime/lib64/stub)
  foreach(name acl_rt acl_mdl acl_dvpp acl_cblas)
    file(CONFIGURE OUTPUT ${cann}/${folder}/lib${name}.so
      CONTENT "/* GNU ld script */\nINPUT(libascendcl.so)\n")
    install(FILES ${cann}/${folder}/lib${name}.so DESTINATION cann/${folder} COMPONENT runtime)
  endforeach()
endforeach()
