#include "launch/hugging_face.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/error.h"
#include "base/random.h"
#include "base/version.h"
#include "data/storage/privacy.h"
#include "data/storage/scratch_folder.h"
#include "data/storage/storage.h"
#include "launch/clients.h"
#include "launch/python.h"
#include "launch/user_cache.h"

namespace bivy::launch {
namespace {

/// Its own, and those of its subfolders, where sentence-transformers has settings.
std::vector<data::FileInfo> files_of_pretrained(const std::string& folder) {
  std::vector<data::FileInfo> files;
  for (const data::FileInfo& entry : data::list_folder(folder)) {
    if (data::base_name(entry.path).starts_with('.')) continue;
    if (entry.kind == data::FileKind::File) files.push_back(entry);
    if (entry.kind != data::FileKind::Folder) continue;
    if (data::FileInfo settings = data::file_info(data::join_path(entry.path, "config.json")); settings.size > 0) {
      files.push_back(std::move(settings));
    }
  }
  // So that what a job writes beside them does not count as a change.
  std::erase_if(files, [](const data::FileInfo& file) {
    return file.path.ends_with(".csv") || file.path.ends_with(".parquet") || file.path.ends_with(".jsonl");
  });
  return files;
}

void run_import(const std::string& source, const std::string& file) {
  const std::string python = users_python();
  if (answer_to({{python, "-c", "import bivy; print(1)"}}).empty()) {
    throw InputError(
        "hf: imports a model in Python, and {} lacks the package bivy. Run `pip install 'bivy[transformers]'`, or set "
        "BIVY_PYTHON to a Python that has it.",
        python);
  }
  const data::ScratchFolder scratch;
  const std::string draft = data::join_path(scratch.path(), "model.bivy");
  output_of({{python, "-m", "bivy._transformers", source, draft}}, std::chrono::hours(6));
  data::copy_file(draft, file);  // a copy gets the permissions that its source allows
}

}  // namespace

std::string imported_model(const std::string& model, const std::function<void(std::string_view)>& note) {
  if (!model.starts_with(kHuggingFace)) return model;
  std::string source = model.substr(kHuggingFace.size());
  const bool is_folder = std::filesystem::is_directory(source);
  if (!is_folder && (source.empty() || source.starts_with('.') || source.starts_with('/') || data::is_url(source))) {
    throw InputError("{}: there is no folder of that name here. Give a local folder, or a name on the Hub.", model);
  }
  if (is_folder) source = std::filesystem::canonical(source);
  std::vector<std::string> parts;
  std::string stamp(version());
  for (const data::FileInfo& part : is_folder ? files_of_pretrained(source) : std::vector<data::FileInfo>()) {
    parts.push_back(part.path);
    stamp += fmt::format(" {} {} {} {}", part.path, part.size, part.modified, part.mode);
  }
  const std::string cache = user_cache("models");
  const std::string stem = data::join_path(cache, fmt::format("{:016x}-", named_stream(0, source)));
  std::string file = fmt::format("{}{:016x}.bivy", stem, named_stream(0, stamp));
  data::keep_private(parts, {&file, 1});
  if (data::exists(file)) return file;

  note(fmt::format("Importing {}. This happens once.", source));
  run_import(source, file);
  for (const data::FileInfo& other : data::list_folder(cache)) {
    if (other.path.starts_with(stem) && other.path != file) data::remove_tree(other.path);
  }
  return file;
}

}  // namespace bivy::launch
