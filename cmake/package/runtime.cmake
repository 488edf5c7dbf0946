# Runs while installing. Copies the shared libraries that the program needs, and cuts every tie to `toolchain`.
cmake_policy(VERSION 3.25...4.4)
set(root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")

# make_relocatable(FILE [RPATH]), for an installed FILE given relative to the prefix.
function(make_relocatable file)
  set(path "${root}/${file}")
  if(ARGC GREATER 1)
    file(RPATH_SET FILE "${path}" NEW_RPATH "${ARGV1}")
  endif()
  execute_process(COMMAND ${CMAKE_STRIP} --strip-unneeded --no-merge-notes "${path}" COMMAND_ERROR_IS_FATAL ANY)

  # OpenSSL, UCX and others look for settings and plug-ins where they were first installed. On another machine that
  # folder may be anyone's, so it becomes one of the same length that cannot exist.
  string(LENGTH "${toolchain}" length)
  string(REPEAT "_" ${length} padding)
  string(SUBSTRING "/dev/null/${padding}" 0 ${length} nowhere)
  string(REGEX REPLACE "[][\\.*^$|]" "\\\\\\0" pattern "${toolchain}")
  execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C sed -i "s|${pattern}|${nowhere}|g" "${path}"
                  COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# carry_libraries(RESULT PROGRAM file LOADED names... PLUG_INS globs... STAND_INS files...)
# LOADED are opened with dlopen, PLUG_INS keep their subfolders, and a stand-in replaces the library of its name.
# RESULT lists the originals.
function(carry_libraries result)
  cmake_parse_arguments(ARG "" "PROGRAM" "LOADED;PLUG_INS;STAND_INS" ${ARGN})
  list(TRANSFORM ARG_LOADED PREPEND ${toolchain}/lib/)
  list(TRANSFORM ARG_PLUG_INS PREPEND ${toolchain}/lib/)
  file(GLOB plug_ins ${ARG_PLUG_INS})
  list(FILTER plug_ins EXCLUDE REGEX "libmlx5-") # UCX links this driver itself, and a second copy would confuse it
  list(JOIN glibc_parts "|" glibc)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${ARG_PROGRAM} LIBRARIES ${ARG_LOADED} MODULES ${plug_ins}
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(${glibc}|ibverbs)\\.so"
       RESOLVED_DEPENDENCIES_VAR needed CONFLICTING_DEPENDENCIES_PREFIX found_twice)

  list(APPEND needed ${ARG_LOADED} ${found_twice_FILENAMES})
  list(TRANSFORM needed REPLACE ".*/" "")
  list(FILTER needed EXCLUDE REGEX "^libuct_ib") # one plug-in needs another
  list(REMOVE_DUPLICATES needed)
  file(REMOVE_RECURSE "${root}/lib/bivy") # what an earlier release carried
  set(originals "")
  foreach(name IN LISTS needed)
    # A wheel cannot hold links, so each file goes by the name that is asked for.
    file(REAL_PATH ${toolchain}/lib/${name} source)
    list(APPEND originals ${source})
    foreach(stand_in IN LISTS ARG_STAND_INS)
      if(stand_in MATCHES "/([^/]+)$" AND CMAKE_MATCH_1 STREQUAL name)
        set(source ${stand_in})
      endif()
    endforeach()
    # A program that links libbivy.so takes cxx/ into its own search path, where the rest would shadow its libraries.
    set(folder lib/bivy/deps)
    if(name MATCHES "^lib(stdc\\+\\+|gcc_s)\\.so")
      set(folder lib/bivy/cxx)
    endif()
    file(INSTALL ${source} DESTINATION "${CMAKE_INSTALL_PREFIX}/${folder}" RENAME ${name} TYPE PROGRAM MESSAGE_NEVER)
    if(source IN_LIST ARG_STAND_INS)
      make_relocatable(${folder}/${name} "$ORIGIN")
    else()
      make_relocatable(${folder}/${name})
    endif()
  endforeach()
  foreach(plug_in IN LISTS plug_ins)
    file(RELATIVE_PATH path ${toolchain}/lib ${plug_in})
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET path FILENAME name)
    file(REAL_PATH ${plug_in} source)
    file(INSTALL ${source} DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/bivy/deps/${folder}" RENAME ${name} TYPE PROGRAM
         MESSAGE_NEVER)
    make_relocatable(lib/bivy/deps/${path})
  endforeach()
  set(${result} ${originals} PARENT_SCOPE)
endfunction()
