#include "train/run/model_store.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "models/model.h"
#include "models/model_files.h"
#include "models/table_files.h"

// models/model_files.h says how a model is replaced in one step.
namespace bivy::train {
namespace {

using models::kDescriptionFile;
using models::kGraphFile;
using models::kVersionKey;
using models::kWeightsFile;

/// The description is last, since it is what makes a folder a model.
constexpr std::array kModelParts = {kWeightsFile, kGraphFile, kDescriptionFile};
/// In `.next`, until the model that is being replaced has been kept.
constexpr const char* kKeepOld = "keep-old";
/// By ModelStore::State. A finished model has no such file.
constexpr std::array<std::string_view, 5> kStateWords = {"", "interim\n", "untrained\n", "earlier\n", "chosen\n"};

void for_weights_and_graph(std::string_view folder, const std::function<void(const char*)>& change) {
  data::in_any_order(folder, {[&] { change(kWeightsFile); }, [&] { change(kGraphFile); }});
}

/// An empty object if there is none, or it is damaged.
Json description_in(const std::string& folder) {
  if (!models::holds_model(folder)) return Json::object();
  Json description = Json::parse(data::read_file(models::files_in(folder).description), nullptr, false);
  return description.is_object() ? description : Json::object();
}

/// 0 if there is no model.
int64_t version_in(const std::string& folder) {
  const Json description = description_in(folder);
  if (description.empty()) return 0;
  const auto version = description.find(kVersionKey);
  const bool fits = version != description.end() && version->is_number_unsigned() && *version < INT32_MAX;
  return fits ? version->get<int64_t>() : 1;
}

/// The files of tables that a description lists.
std::set<std::string, std::less<>> tables_listed_in(const Json& description) {
  std::set<std::string, std::less<>> names;
  for (const Json& name : description.value(models::kTablesKey, Json::array())) {
    if (name.is_string() && models::checksum_in_name(name.get<std::string>())) names.insert(name.get<std::string>());
  }
  return names;
}

/// Copies those that `to` lacks, or that have been changed there since its model was published. Each is in one of the
/// folders `from`.
void bring_tables(const Json& description, const std::vector<std::string>& from, const std::string& to) {
  const auto names = tables_listed_in(description);
  const int64_t published = names.empty() ? 0 : data::file_info(data::join_path(to, kDescriptionFile)).modified;
  for (const std::string& name : names) {
    data::FileInfo source;
    for (const std::string& folder : from) {
      if (source.kind != data::FileKind::File) source = data::file_info(models::table_file_in(folder, name));
    }
    const data::FileInfo copy = data::file_info(models::table_file_in(to, name));
    if (copy.kind == data::FileKind::File && copy.size == source.size && copy.modified <= published) continue;
    data::copy_file(source.path, copy.path);
  }
}

void remove_unlisted_tables(const std::string& folder) {
  const std::string tables = data::join_path(folder, models::kTablesFolder);
  if (data::file_info(tables).kind != data::FileKind::Folder) return;
  const Json description = description_in(folder);
  if (description.empty()) return;
  const auto listed = tables_listed_in(description);
  for (const data::FileInfo& file : data::list_folder(tables)) {
    const std::string_view name = data::base_name(file.path);
    if (models::checksum_in_name(name) && !listed.contains(name)) data::remove_tree(file.path);
  }
}

bool is_sound(const std::string& folder) try {
  models::open_model(folder);
  return true;
} catch (const InputError&) {
  return false;
}

/// A description has the checksums of the other parts, and so stands for them.
bool holds_same_model(const std::string& folder, const Json& draft) {
  Json description = description_in(folder);
  description.erase(kVersionKey);
  return description == draft && is_sound(folder);
}

/// `path` is a model's folder, or a run's.
bool holds_copy_of(const std::string& folder, const std::string& path) {
  Json description = description_in(models::holds_model(path) ? path : RunPaths{path}.model());
  description.erase(kVersionKey);
  return holds_same_model(folder, description);
}

}  // namespace

std::string ModelStore::next(std::string_view name) const {
  return data::join_path(data::join_path(paths_.model(), models::kNextFolder), name);
}

ModelStore::State ModelStore::state() const {
  if (!data::has_file(paths_.model_state())) return State::Finished;
  const auto* const word = std::ranges::find(kStateWords, data::read_file(paths_.model_state()));
  return word == kStateWords.end() ? State::Finished : static_cast<State>(word - kStateWords.begin());
}

void ModelStore::set(State state) const {
  if (state == State::Finished) {
    data::remove_tree(paths_.model_state());
  } else {
    data::write_file(paths_.model_state(), kStateWords.at(static_cast<size_t>(state)));
  }
}

void ModelStore::recover() const {
  if (data::has_file(next(kDescriptionFile))) {
    if (data::has_file(next(kKeepOld))) {
      copy_to_previous();
      data::remove_tree(next(kKeepOld));
    }
    const auto move_up = [this](const char* part) {
      if (data::has_file(next(part))) data::move_file(next(part), data::join_path(paths_.model(), part));
    };
    for_weights_and_graph(paths_.root, move_up);
    move_up(kDescriptionFile);
  }
  data::remove_tree(next(""));
  remove_unlisted_tables(paths_.model());
}

void ModelStore::copy_to_previous() const {
  data::remove_tree(data::join_path(paths_.previous_model(), kDescriptionFile));
  data::remove_tree(paths_.previous_model());
  data::make_folder(paths_.previous_model(), data::file_info(paths_.model()).mode & 0777U);
  // The description that is in force is already the next model's.
  if (const std::string old = data::join_path(paths_.model(), kDescriptionFile); data::has_file(old)) {
    const Json description = Json::parse(data::read_file(old), nullptr, false);
    for (const std::string& name : tables_listed_in(description.is_object() ? description : Json::object())) {
      const std::string file = models::table_file_in(paths_.model(), name);
      if (data::has_file(file)) data::copy_file(file, models::table_file_in(paths_.previous_model(), name));
    }
  }
  for (const char* part : kModelParts) {
    const std::string file = data::join_path(paths_.model(), part);
    if (data::has_file(file)) data::copy_file(file, data::join_path(paths_.previous_model(), part));
  }
}

void ModelStore::commit(const std::string& description, bool keeps_old) const {
  if (keeps_old) data::write_file(next(kKeepOld), "");
  data::NewFile file(next(kDescriptionFile), data::join_path(paths_.model(), kDescriptionFile));
  file.write(description);
  file.commit();
  recover();
}

void ModelStore::commit_first(const Json& description) const {
  data::write_file(data::join_path(paths_.model(), kDescriptionFile), description.dump() + "\n");
  if (description.contains(models::kTablesKey)) remove_unlisted_tables(paths_.model());
}

void ModelStore::begin_anew() const { set(models::holds_model(paths_.model()) ? State::Earlier : State::Finished); }

bool ModelStore::holds_trained_model() const {
  const State now = state();
  return (now == State::Finished || now == State::Interim) && models::holds_model(paths_.model());
}

int64_t ModelStore::version() const { return version_in(paths_.model()); }

std::optional<int64_t> ModelStore::earlier_version() const try {
  const int64_t version = version_in(paths_.model());
  return version > 0 && (state() == State::Earlier || state() == State::Chosen) ? std::optional(version) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

// A damaged model does not push out a sound one.
bool ModelStore::is_worth_keeping() const {
  return !models::holds_model(paths_.previous_model()) || is_sound(paths_.model());
}

bool ModelStore::publish(const std::string& draft, const Milestone& milestone) const {
  using enum Milestone::Stage;
  const State before = state();
  const bool is_first = !models::holds_model(paths_.model());
  const bool is_guarded = before != State::Interim && before != State::Untrained && !is_first;
  if (is_guarded && milestone.stage == Unfinished) return false;
  // The same weights under a new version would push out the previous model for nothing.
  if (is_guarded && !milestone.unchanged_from.empty() && holds_copy_of(paths_.model(), milestone.unchanged_from)) {
    return false;
  }

  Json description = Json::parse(data::read_file(data::join_path(draft, kDescriptionFile)));
  // Resuming a job that is done makes its model again. That is no new version, and undoes nobody's choice.
  if (is_guarded && milestone.step == milestone.first_step) {
    if (holds_same_model(paths_.model(), description)) {
      set(State::Finished);
      return true;
    }
    if (before == State::Chosen && is_sound(paths_.model())) return false;
    if (holds_same_model(paths_.previous_model(), description) && is_sound(paths_.model())) return false;
  }

  description[kVersionKey] = std::max(version_in(paths_.model()), version_in(paths_.previous_model())) + 1;
  bring_tables(description, {paths_.checkpoints(), paths_.cache()}, paths_.model());
  // A first model needs no stop in `.next`, which on remote storage costs two more transfers of the weights.
  const std::string place = is_first ? paths_.model() : next("");
  for_weights_and_graph(paths_.root, [&](const char* part) {
    data::move_file(data::join_path(draft, part), data::join_path(place, part));
  });
  // After a crash between the steps below, a model may be guarded needlessly, but never left unguarded.
  if (!is_guarded && milestone.stage == Finished) set(State::Finished);
  if (is_first) {
    commit_first(description);
  } else {
    commit(description.dump() + "\n", is_guarded && is_worth_keeping());
  }
  set(milestone.step == 0 ? State::Untrained : milestone.stage == Finished ? State::Finished : State::Interim);
  return true;
}

void ModelStore::finish_stream() const {
  if (state() == State::Interim) set(State::Finished);
}

int64_t ModelStore::adopt(const std::string& path, int64_t its_version) const {
  recover();
  const models::StoredModel other = models::open_model(path);
  if (other.version != its_version) {
    throw InputError("{} got a new model while it was being scored. Compare again once its job has ended.", path);
  }
  const std::string draft = paths_.model_draft(0);
  models::save_model(draft, other.model, other.weights);
  // A repeated command must not push out the model that a rollback would bring back. The copy that it left is like the
  // draft, which has its tables among its weights.
  if (!holds_copy_of(paths_.model(), path) && !holds_copy_of(paths_.model(), draft)) {
    set(State::Earlier);
    publish(draft, {.step = 1});
    set(State::Chosen);
  }
  data::remove_tree(paths_.cache());
  return version();
}

int64_t ModelStore::roll_back() const {
  recover();
  const std::string previous = paths_.previous_model();
  if (!models::holds_model(previous)) {
    throw InputError("{} has no previous model. It keeps one once a job has replaced its model.", paths_.root);
  }
  const int64_t version = models::open_model(previous).version;
  bring_tables(description_in(previous), {previous}, paths_.model());
  for (const char* part : {kWeightsFile, kGraphFile}) data::copy_file(data::join_path(previous, part), next(part));
  set(State::Chosen);
  commit(data::read_file(data::join_path(previous, kDescriptionFile)), models::holds_model(paths_.model()));
  return version;
}

}  // namespace bivy::train
