# Embeds the plan's schema, from which features.cc names what a file needs. Before that, it checks
# that the schema has only grown since each released format.
file(GLOB schemas CONFIGURE_DEPENDS format/*.fbs)
file(GLOB frozen_schemas CONFIGURE_DEPENDS format/frozen/*.fbs)
set(plan runtime_rt2/format/plan.fbs)
set(checks)
foreach(frozen ${frozen_schemas})
  list(APPEND checks COMMAND ${OMKIT_FLATC} --conform ${frozen} -I . ${plan})
endforeach()
set(scratch ${CMAKE_CURRENT_BINARY_DIR}/binary_schema)
set(header ${PROJECT_BINARY_DIR}/generated/runtime_rt2/format/plan_bfbs_generated.h)
add_custom_command(
  OUTPUT ${header}
  ${checks}
  COMMAND ${OMKIT_FLATC} --cpp --bfbs-gen-embed -I . -o ${scratch} ${plan}
  COMMAND ${CMAKE_COMMAND} -E copy ${scratch}/plan_bfbs_generated.h ${header}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS ${schemas} ${frozen_schemas})
add_custom_target(rt2_binary_schema DEPENDS ${header})
add_dependencies(rt2 rt2_binary_schema)
