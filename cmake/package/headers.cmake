# cmake -DCHECKOUT=... -DOUT=... -P headers.cmake
# Copies bivy/bivy.h and all that it includes into OUT/bivy, so that they meet none of the user's headers and need none.
cmake_policy(VERSION 3.25...4.4)
file(REMOVE_RECURSE ${OUT}/bivy)
set(waiting bivy/bivy.h)
while(waiting)
  list(POP_FRONT waiting name)
  if(name MATCHES "^bivy/")
    set(source ${CHECKOUT}/include/${name})
  else()
    set(source ${CHECKOUT}/src/${name})
    set(name bivy/${name})
  endif()
  if(EXISTS ${OUT}/${name})
    continue()
  endif()

  file(READ ${source} text)
  string(REGEX MATCHALL "#include \"[^\"]+" included "${text}")
  list(TRANSFORM included REPLACE ".*\"" "")
  list(APPEND waiting ${included})
  string(REGEX REPLACE "#include \"(bivy/)?([^\"]+)\"" "#include <bivy/\\2>" text "${text}")

  # Users catch Bivy's errors but have no need to format them, and their own fmt may be of any version.
  string(REPLACE "#include <fmt/base.h>\n\n" "" text "${text}")
  string(REGEX REPLACE "\\(fmt::format_string[^{]+"
                       "(const std::string& message, Args&&...) : std::runtime_error(message) " text "${text}")
  string(REGEX REPLACE "\n private:\n[^\n]+fmt::format_args[^\n]+\n" "" text "${text}")
  if(text MATCHES "fmt::|#include <(fmt|nlohmann|arrow)/")
    message(FATAL_ERROR "${source} is part of the public API, and so may use only the standard library.")
  endif()
  file(WRITE ${OUT}/${name} "${text}")
endwhile()
