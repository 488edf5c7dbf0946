# Runs while installing. Copies the licences of what is carried, going by conda's records of the toolchain.

# carry_licences(FILES libraries... PACKAGES names...), the latter for what has no file in lib/, such as headers.
function(carry_licences)
  cmake_parse_arguments(ARG "" "" "FILES;PACKAGES" ${ARGN})
  list(TRANSFORM ARG_FILES REPLACE ".*/" "")
  set(folder "${CMAKE_INSTALL_PREFIX}/lib/bivy/licences")
  set(index "What Bivy carries or has compiled in. conda-forge's recipe for each names its source.\n")

  file(GLOB records ${toolchain}/conda-meta/*.json)
  foreach(record IN LISTS records)
    string(REGEX REPLACE ".*/(.+)-[^-]+-[^-]+$" "\\1" name ${record})
    file(READ ${record} json)
    string(REGEX MATCHALL "\"lib/[^/\"]+\\.so[^/\"]*\"" libraries "${json}")
    list(TRANSFORM libraries REPLACE "\"(lib/)?" "")
    set(others ${libraries})
    list(REMOVE_ITEM others ${ARG_FILES})
    if("${others}" STREQUAL "${libraries}" AND NOT name IN_LIST ARG_PACKAGES)
      continue()
    endif()

    string(JSON version GET "${json}" version)
    string(JSON licence GET "${json}" license)
    string(APPEND index "\n${name} ${version}: ${licence}")

    # Most packages leave their texts in the installer's cache. GCC's are in the environment itself.
    string(JSON package ERROR_VARIABLE absent GET "${json}" extracted_package_dir)
    file(GLOB texts "${package}/info/licenses/*")
    string(REGEX MATCHALL "\"share/licenses/[^\"]+" installed_texts "${json}")
    list(TRANSFORM installed_texts REPLACE "\"" "${toolchain}/")
    list(APPEND texts ${installed_texts})
    if(NOT texts)
      message(WARNING "The text of ${name}'s licence is gone from the installer's cache, so only its name is carried. "
                      "Before you pass this copy on, remove ${toolchain} and build again.")
      continue()
    endif()
    file(INSTALL ${texts} DESTINATION "${folder}/${name}" MESSAGE_NEVER)
  endforeach()
  file(WRITE "$ENV{DESTDIR}${folder}/README" "${index}\n")
endfunction()
