find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
bivy_room(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS BIVY_VERSION="${PROJECT_VERSION}")
