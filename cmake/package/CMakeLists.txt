# What `cmake --install` lays out. docs/install.md lists it. Every path in it is relative, so the prefix may be moved.
# The build folder has the same shape, and serves as a prefix too.
set(toolchain ${CMAKE_PREFIX_PATH})

# Some files here are C.
get_directory_property(options COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wnon-virtual-dtor)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")

function(library_version result name)
  file(REAL_PATH ${toolchain}/lib/lib${name}.so file)
  string(REGEX REPLACE ".*\\.so\\." "" version ${file})
  set(${result} ${version} PARENT_SCOPE)
endfunction()

# The C++ API.
list(TRANSFORM BIVY_PUBLIC_ROOMS REPLACE ".+" "$<TARGET_OBJECTS:bivy_\\0>" OUTPUT_VARIABLE public_objects)
add_library(bivy_shared SHARED ${public_objects})
target_link_libraries(bivy_shared PRIVATE bivy_api)
target_link_options(bivy_shared PRIVATE LINKER:--as-needed,--no-undefined,-Bsymbolic
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(bivy_shared PROPERTIES OUTPUT_NAME bivy LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

list(TRANSFORM BIVY_PUBLIC_ROOMS REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.h" OUTPUT_VARIABLE patterns)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/bivy/*.h ${patterns})
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/include/bivy/bivy.h DEPENDS headers.cmake ${headers}
                   COMMAND ${CMAKE_COMMAND} -DCHECKOUT=${PROJECT_SOURCE_DIR} -DOUT=${PROJECT_BINARY_DIR}/include
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/headers.cmake VERBATIM)
add_custom_target(bivy_headers ALL DEPENDS ${PROJECT_BINARY_DIR}/include/bivy/bivy.h)

include(CMakePackageConfigHelpers)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/bivy)
library_version(libstdcxx_version stdc++)
configure_file(bivy-config.cmake.in ${package}/bivy-config.cmake @ONLY)
write_basic_package_version_file(${package}/bivy-config-version.cmake COMPATIBILITY SameMinorVersion)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/bivy/cxx)
foreach(name libstdc++.so.6 libgcc_s.so.1)
  file(CREATE_LINK ${toolchain}/lib/${name} ${PROJECT_BINARY_DIR}/lib/bivy/cxx/${name} SYMBOLIC)
endforeach()

# Tests build these as an outside project would. This target tells clang-tidy and editors about them.
file(GLOB users ${PROJECT_SOURCE_DIR}/examples/cpp/*.cpp ${PROJECT_SOURCE_DIR}/tests/e2e/outside/*.cpp)
add_library(api_users OBJECT EXCLUDE_FROM_ALL ${users})
target_link_libraries(api_users PRIVATE bivy_api)

# Arrow links ICU for Azure and for cookies, which Bivy never uses. This stands in for its 33 MB of tables.
library_version(icu_version icudata)
string(REGEX MATCH "[0-9]+" icu_version ${icu_version})
add_library(icudata SHARED no_icu_data.c)
set_target_properties(icudata PROPERTIES SUFFIX .so.${icu_version} LINK_OPTIONS -nostdlib)
target_compile_definitions(icudata PRIVATE ICU_DATA=icudt${icu_version}_dat)

# The compiler appends its own folder to these, which serves in the build folder and is cut off on installing.
set(rpath "$ORIGIN/../lib/bivy/deps:$ORIGIN/../lib/bivy/cxx")
set_target_properties(bivy bivy_shared PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH ${rpath})

set(BIVY_GLIBC_PARTS c dl m pthread resolv rt util)
set(helpers "
  set(glibc_parts ${BIVY_GLIBC_PARTS})
  set(toolchain [[${toolchain}]])
  set(CMAKE_STRIP [[${CMAKE_STRIP}]])
  set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
  include([[${CMAKE_CURRENT_SOURCE_DIR}/runtime.cmake]])
  include([[${CMAKE_CURRENT_SOURCE_DIR}/licences.cmake]])")

install(TARGETS bivy bivy_shared RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(CODE "${helpers}
  carry_libraries(carried PROGRAM [[$<TARGET_FILE:bivy>]] LOADED libucp.so.0 libibverbs.so.1
                  PLUG_INS ucx/libuct_ib.so.0 ucx/libuct_ib_mlx5.so.0 libibverbs/*.so sasl2/libgssapiv2.so
                  STAND_INS [[$<TARGET_FILE:icudata>]])
  carry_licences(FILES \${carried} PACKAGES asio cli11 cpp-httplib eigen nlohmann_json rapidjson
                 tomlplusplus xbyak sysroot_linux-64 sysroot_linux-aarch64)
  make_relocatable(bin/bivy [[${rpath}]])
  make_relocatable(lib/libbivy.so [[${rpath}]])")
# What tools/crates.sh has built, if it has run.
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/bivy/deps ${PROJECT_BINARY_DIR}/lib/bivy/licences DESTINATION lib/bivy
        USE_SOURCE_PERMISSIONS OPTIONAL MESSAGE_NEVER)
install(CODE "${helpers}
  file(GLOB crates RELATIVE \${root} \${root}/lib/bivy/deps/libbivy_*.so)
  foreach(crate IN LISTS crates)
    make_relocatable(\${crate} $ORIGIN/../cxx)
  endforeach()")
install(FILES ${toolchain}/etc/ucx/ucx.conf DESTINATION lib/bivy/etc/ucx)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/bivy/launch DESTINATION lib/bivy MESSAGE_NEVER)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION lib/bivy/licences/bivy)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/bivy DESTINATION include MESSAGE_NEVER)
install(DIRECTORY ${package} DESTINATION lib/cmake)

add_subdirectory(bundle)

# Only for the wheel.
install(FILES $<TARGET_FILE:bivy_python> DESTINATION lib COMPONENT python EXCLUDE_FROM_ALL)
install(CODE "${helpers}\nmake_relocatable(lib/$<TARGET_FILE_NAME:bivy_python> $ORIGIN)"
        COMPONENT python EXCLUDE_FROM_ALL)
