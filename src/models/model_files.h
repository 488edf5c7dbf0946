#pragma once

#include <string>
#include <string_view>
#include <vector>

// Where a model's files are.
//
// No storage renames three files at once, so a folder's model is replaced through its subfolder `.next`. The new files
// go there, the description last, and from that moment they are the model. They then move up one by one, again with
// the description last. A reader takes each file from wherever it is, and so always finds one whole model.
namespace bivy::models {

inline constexpr const char* kDescriptionFile = "model.json";
inline constexpr const char* kGraphFile = "graph.json";
inline constexpr const char* kWeightsFile = "weights.safetensors";
/// The files of tables are there before any description lists them, and never change.
inline constexpr const char* kTablesFolder = "tables";
/// The description's key for that list.
inline constexpr const char* kTablesKey = "table_files";
inline constexpr const char* kNextFolder = ".next";
/// The description's key for the model's own version, which is not that of its format.
inline constexpr const char* kVersionKey = "model_version";

struct ModelFiles {
  std::string description;
  std::string graph;
  std::string weights;
};

/// Of a model folder, whether or not they exist.
ModelFiles files_in(std::string_view folder);
std::string table_file_in(std::string_view folder, std::string_view name);
bool holds_model(std::string_view folder);

/// The same for a run folder, a model folder or a model file.
std::vector<std::string> files_of_model(std::string_view path);
/// Text that changes when those files do.
std::string stamp_of_model(std::string_view path);

}  // namespace bivy::models
