# What `bivy bundle` adds to an installed Bivy, so that it runs on a node with an old libc, another, or none.
add_executable(bundle_start start.c)
target_compile_definitions(bundle_start PRIVATE _GNU_SOURCE)
target_link_options(bundle_start PRIVATE -static)
add_executable(bundle_probe probe.c)
# A slim image may have only some parts of glibc.
target_link_options(bundle_probe PRIVATE LINKER:--no-as-needed)
target_link_libraries(bundle_probe PRIVATE ${BIVY_GLIBC_PARTS})
set_target_properties(bundle_start bundle_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
install(PROGRAMS $<TARGET_FILE:bundle_start> DESTINATION lib/bivy/bundle RENAME start)
install(PROGRAMS $<TARGET_FILE:bundle_probe> DESTINATION lib/bivy/bundle RENAME probe)
install(CODE "${helpers}\nmake_relocatable(lib/bivy/bundle/start)\nmake_relocatable(lib/bivy/bundle/probe $ORIGIN)")

file(GLOB glibc ${toolchain}/*/sysroot/lib64)
list(TRANSFORM BIVY_GLIBC_PARTS PREPEND lib OUTPUT_VARIABLE parts)
foreach(part IN LISTS parts ITEMS libnss_dns libnss_files ld)
  file(GLOB source ${glibc}/${part}-2.*.so)
  file(GLOB name RELATIVE ${glibc} ${glibc}/${part}.so.*)
  if(part STREQUAL ld)
    set(name ld.so)
  endif()
  install(PROGRAMS ${source} DESTINATION lib/bivy/bundle/libc RENAME ${name})
  install(CODE "${helpers}\nmake_relocatable(lib/bivy/bundle/libc/${name})")
endforeach()

# By this, the program in the build folder installs itself before it makes a bundle.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/lib/bivy/install.sh
     CONTENT "exec env -i PATH=/usr/bin:/bin '${CMAKE_COMMAND}' --install '${PROJECT_BINARY_DIR}' --prefix \"$1\"\n")
