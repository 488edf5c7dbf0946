set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Our g++ finds the environment's headers unasked. clang-tidy and editors need them named in compile_commands.json.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /include OUTPUT_VARIABLE CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES)

# gRPC and Abseil link only with NDEBUG, so every build has it and the code uses BIVY_CHECK in place of assert.
add_compile_definitions(NDEBUG)
add_compile_options(-Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers
                    -Wno-subobject-linkage -fvisibility=hidden $<$<BOOL:${BIVY_WERROR}>:-Werror>)
if(BIVY_SANITIZE)
  add_compile_options(-O0 -g1 -fsanitize=${BIVY_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  # Abseil's tables must be laid out as in its own library. See src/features/CMakeLists.txt for the other option.
  add_compile_options(-fdelete-null-pointer-checks -DNDEBUG_SANITIZER)
  add_link_options(-fsanitize=${BIVY_SANITIZE})
else()
  add_compile_options(-O2)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
