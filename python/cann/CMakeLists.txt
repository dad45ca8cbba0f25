# The packages that only set_env.sh puts on Python's path. They need nothing but the runtime.
set(destination cann/python/site-packages)
set(folder ${OMKIT_PACKAGE_DIR}/${destination})

omkit_add_python_module(_native ../acl ascendcl rt2)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}/acl)
install(TARGETS _native DESTINATION ${destination}/acl COMPONENT runtime)
omkit_set_search_path(_native ${destination}/acl runtime $ORIGIN/../../../../lib)

foreach(package acl aclruntime ais_bench)
  omkit_link_package(${package} ${folder}/${package})
  install(DIRECTORY ${package} DESTINATION ${destination} COMPONENT runtime
    PATTERN __pycache__ EXCLUDE PATTERN _interpreter.py EXCLUDE)
endforeach()
# In the sources it is a link.
install(FILES ../ge/_interpreter.py DESTINATION ${destination}/acl COMPONENT runtime)
