#include "train/run/outputs.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "data/storage/find_files.h"
#include "data/storage/privacy.h"
#include "models/model_files.h"
#include "train/options/choices.h"
#include "train/options/job_file.h"
#include "train/run/checkpoint_model.h"

namespace bivy::train {
namespace {

constexpr int kDeepestPart = 3;  // as in checkpoints/step-1/manifest.json

Texts tables_of(const Job& job) {
  Texts patterns = job.streams() ? Texts() : job.texts("data");
  for (const char* key : {"valid", "users", "items"}) std::ranges::copy(job.texts(key), std::back_inserter(patterns));
  return patterns;
}

bool belongs_to_run(const std::string& path, const RunPaths& run) {
  return data::is_within(path, run.root) &&
         std::ranges::any_of(run.all(), [&](const std::string& part) { return data::is_within(path, part); });
}

/// The run that has `path` among its own files and folders, if any has.
std::optional<RunPaths> run_that_owns(const std::string& path) {
  const std::vector<std::string> folders = data::folders_above(path);
  for (const std::string& folder : folders | std::views::take(kDeepestPart)) {
    try {
      if (RunPaths run{folder}; data::exists(run.marker()) && belongs_to_run(path, run)) return run;
    } catch (const Error&) {
      break;  // a bucket may let us see only our own part of it
    }
  }
  return std::nullopt;
}

/// The file or folder under which all of a pattern's files lie.
std::string fixed_part(const std::string& pattern) {
  const size_t wildcard = pattern.find_first_of("*?[");
  if (wildcard == std::string::npos || data::exists(pattern)) return pattern;
  const std::string folder = pattern.substr(0, pattern.rfind('/', wildcard) + 1);
  return folder.empty() ? "." : folder;
}

/// Of a run folder, or of a model folder in one.
std::optional<RunPaths> run_of(const std::string& model) {
  if (data::file_info(model).kind != data::FileKind::Folder) return std::nullopt;
  for (const RunPaths& run : {RunPaths{model}, RunPaths{data::join_path(model, "..")}}) {
    if (data::exists(run.marker())) return run;
  }
  return std::nullopt;
}

bool is_training_data(const std::string& file, const RunPaths& run) {
  // A later file that a folder or a glob happens to cover, such as yesterday's scores, was not trained on.
  const bool was_there = data::file_info(file).modified <= data::file_info(run.job()).modified;
  const auto is_it = [&](const std::string& path) { return data::same_file(path, file); };
  const auto covers_it = [&](const std::string& pattern) {
    if (!data::is_within(file, fixed_part(pattern))) return false;
    return is_it(pattern) ||
           (was_there && std::ranges::any_of(data::find_files({&pattern, 1}), is_it, &data::FileInfo::path));
  };
  try {
    return std::ranges::any_of(tables_of(read_job_file(run.job())), covers_it);
  } catch (const InputError&) {
    return false;  // a model is of use without its job, or its data
  }
}

}  // namespace

void keep_private(const Job& job, const std::string& model, const std::string& out) {
  Texts inputs = tables_of(job);
  const std::string own_model = job.has_own_model() ? model_path(job) : "";
  for (const std::string& path : {model, own_model, job.text("init_from").value_or("")}) {
    if (path.empty()) continue;
    std::ranges::copy(is_checkpoint(path) ? Texts{path} : models::files_of_model(path), std::back_inserter(inputs));
  }
  data::keep_private(inputs, outputs_of(job, out));
}

void refuse_to_mix(const Job& job, const RunPaths& run) {
  if (const std::optional<RunPaths> outer = run_that_owns(run.root); outer && !data::exists(run.job())) {
    throw InputError("--out: {} is a part of the run {}, which may replace it. Pass another --out.", run.root,
                     outer->root);
  }
  const std::string model = job.has_own_model() && !job.flag("resume") ? model_path(job) : "";
  if (!model.empty() && data::exists(model) && (data::same_file(model, run.root) || belongs_to_run(model, run))) {
    throw InputError("--model: the new run would replace the one that it starts from. Pass another --out.");
  }
  for (const std::string& pattern : tables_of(job)) {
    const std::string fixed = fixed_part(pattern);
    if (!data::is_within(run.root, fixed) && !data::is_within(fixed, run.root)) continue;
    for (const data::FileInfo& file : data::find_files({&pattern, 1})) {
      if (!belongs_to_run(file.path, run)) continue;
      throw InputError("--out: the run's own {} would be among its data, {}. Keep the run and the data apart.",
                       file.path, pattern);
    }
  }
}

void refuse_parts_among_data(const Job& job, const std::string& folder) {
  for (const std::string& path : job.texts("data")) {
    if (!data::is_within(folder, path)) continue;
    throw InputError("--out: the parts in {} would be read as more of the data, {}. Put them elsewhere.", folder, path);
  }
}

void refuse_to_spoil(const std::string& model, const std::string& out) {
  for (const std::string& folder : data::folders_above(out) | std::views::take(kDeepestPart)) {
    const RunPaths run{folder.substr(0, folder.rfind('/'))};
    if ((folder != run.cache() && folder != run.checkpoints()) || !data::exists(run.marker())) continue;
    throw InputError("--out: {} is a part of the run {}, which would remove it. Put it elsewhere.", out, run.root);
  }
  if (data::file_info(out).kind != data::FileKind::File) return;
  if (std::ranges::any_of(models::files_of_model(model),
                          [&](const auto& part) { return data::same_file(part, out); })) {
    throw InputError("--out: {} is the model itself, and would be replaced. Name another file.", out);
  }
  if (const std::optional<RunPaths> run = run_that_owns(out)) {
    throw InputError("--out: {} is a part of the run {}, and would be replaced. Name another file.", out, run->root);
  }
  if (const std::optional<RunPaths> run = run_of(model); run && is_training_data(out, *run)) {
    throw InputError("--out: {} is data that the model was trained on, and would be replaced. Name another file.", out);
  }
}

}  // namespace bivy::train
