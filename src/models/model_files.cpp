#include "models/model_files.h"

#include <fmt/format.h>

#include "data/storage/storage.h"

namespace bivy::models {

ModelFiles files_in(std::string_view folder) {
  const std::string next = data::join_path(folder, kNextFolder);
  const bool is_moving = data::has_file(data::join_path(next, kDescriptionFile));
  const auto find = [&](const char* name) {
    const std::string waiting = data::join_path(next, name);
    return is_moving && data::has_file(waiting) ? waiting : data::join_path(folder, name);
  };
  return {find(kDescriptionFile), find(kGraphFile), find(kWeightsFile)};
}

std::string table_file_in(std::string_view folder, std::string_view name) {
  return data::join_path(data::join_path(folder, kTablesFolder), name);
}

bool holds_model(std::string_view folder) {
  return data::file_info(folder).kind == data::FileKind::Folder && data::has_file(files_in(folder).description);
}

std::vector<std::string> files_of_model(std::string_view path) {
  if (data::file_info(path).kind != data::FileKind::Folder) return {std::string(path)};
  const std::string inner = data::join_path(path, "model");
  const std::string folder(data::file_info(inner).kind == data::FileKind::Folder ? inner : path);
  const ModelFiles files = files_in(folder);
  std::vector<std::string> all = {files.description, files.graph, files.weights};
  if (const std::string tables = data::join_path(folder, kTablesFolder);
      data::file_info(tables).kind == data::FileKind::Folder) {
    for (const data::FileInfo& file : data::list_folder(tables)) {
      if (file.path.ends_with(".safetensors")) all.push_back(file.path);
    }
  }
  return all;
}

std::string stamp_of_model(std::string_view path) {
  std::string stamp;
  for (const std::string& part : files_of_model(path)) {
    const data::FileInfo file = data::file_info(part);
    stamp += fmt::format("{} {} {} {} ", part, file.size, file.modified, file.mode);
  }
  return stamp;
}

}  // namespace bivy::models
