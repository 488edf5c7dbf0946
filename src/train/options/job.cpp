#include "train/options/job.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "data/storage/storage.h"
#include "data/table/kafka.h"
#include "features/settings.h"
#include "launch/hugging_face.h"
#include "train/options/model_options.h"

namespace bivy::train {
namespace {

constexpr std::string_view kColumns = "columns.";

const Option& known_option(std::string_view key) {
  const Option* option = find_option(key);
  BIVY_CHECK(option != nullptr);
  return *option;
}

[[noreturn]] void refuse_key(std::string_view key, std::string_view place) {
  const Option* closest = closest_option(key);
  throw InputError("{}: there is no option {}.{} `bivy train --help` lists them.", place, quote(key),
                   closest ? fmt::format(" Did you mean {}?", quote(closest->key)) : "");
}

bool is_choice(const Option& option, std::string_view word) {
  return std::ranges::count(words_of(option.rules.choices), word) > 0;
}

bool is_stream(std::string_view path) { return path == kFromCaller || path.starts_with(data::kKafkaScheme); }

bool is_set(const Value& value) { return !std::holds_alternative<std::monostate>(value); }

/// The one spelling of a path, so that `../data/a.csv` typed here equals `a.csv` typed there.
std::string resolved(std::string_view path) {
  std::error_code failure;
  std::string absolute = data::absolute_path(path);
  if (!data::is_local(absolute)) return absolute;
  const std::string canonical = std::filesystem::weakly_canonical(absolute, failure).string();
  return failure ? absolute : canonical;
}

/// After hf: may come a name on the Hub, which is no path.
std::string converted_model(const std::string& model, const std::function<std::string(std::string_view)>& convert) {
  if (!model.starts_with(launch::kHuggingFace)) return convert(model);
  const std::string folder = convert(model.substr(launch::kHuggingFace.size()));
  return data::exists(folder) ? std::string(launch::kHuggingFace) + folder : model;
}

std::string change_text(std::string_view key, const Value& before, const Value& now, std::string_view unset) {
  const auto* old_items = std::get_if<Texts>(&before);
  const auto* new_items = std::get_if<Texts>(&now);
  if (old_items && new_items) {
    // Lists and paths can be long, so show just the first items that differ, and those whole.
    const auto [was, is] = std::ranges::mismatch(*old_items, *new_items);
    if (was == old_items->end()) return fmt::format("{} now also has {:?}", key, *is);
    if (is == new_items->end()) return fmt::format("{} no longer has {:?}", key, *was);
    return fmt::format("{} had {:?} and now has {:?}", key, *was, *is);
  }
  const auto show = [&](const Value& value) { return is_set(value) ? describe(value) : std::string(unset); };
  return fmt::format("{} was {} and is now {}", key, show(before), show(now));
}

Json to_json(const Value& value) {
  return std::visit(
      []<typename T>(const T& held) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return Json();
        } else {
          return Json(held);
        }
      },
      value);
}

void check_command_flags(const Job& job) {
  if (job.flag("resume") && job.flag("overwrite")) {
    throw InputError(
        "--resume and --overwrite contradict each other. Pass only --resume to continue the last job, or only "
        "--overwrite to start a new one.");
  }
  if (job.flag("dry_run") && job.flag("resume"))
    throw InputError("--dry-run cannot resume a run. Pass only one of the two.");
  if (job.flag("dry_run") && job.flag("detach"))
    throw InputError("--dry-run cannot be detached. Pass only one of the two.");
}

/// Options that exclude each other.
void check_pairs(const Job& job) {
  if (job.text("valid_time") && (job.text("valid_group") || !job.texts("valid").empty() || job.streams())) {
    throw InputError(
        "--valid-time chooses the validation rows among files. Leave out --valid-group, any files under --valid and "
        "any stream.");
  }
  if (job.flag("mlflow") && (job.flag("detach") || job.flag("dry_run"))) {
    throw InputError(
        "--mlflow logs a job that this command waits for. Once it is done, run: python -m bivy.mlflow RUN");
  }
}

}  // namespace

Value Job::value(std::string_view key) const {
  const Option& option = known_option(key);
  if (const auto given = given_.find(option.key); given != given_.end()) return given->second.value;
  for (const ModelOptions* kind : model_options()) {
    for (const auto& [its_key, its_default] : kind->defaults()) {
      if (its_key == option.key && kind->name() == model_kind()) {
        return checked_value(option, std::string(its_default), "the default");
      }
    }
  }
  return option.fallback.empty() ? Value() : checked_value(option, std::string(option.fallback), "the default");
}

template <typename T>
std::optional<T> Job::get(std::string_view key) const {
  const Value found = value(key);
  if (const T* typed = std::get_if<T>(&found)) return *typed;
  const OptionType type = known_option(key).type;
  BIVY_CHECK(!is_set(found) || type == OptionType::Holdout || type == OptionType::Interval);
  return std::nullopt;
}

bool Job::flag(std::string_view key) const { return get<bool>(key).value_or(false); }
std::optional<int64_t> Job::integer(std::string_view key) const { return get<int64_t>(key); }
std::optional<double> Job::number(std::string_view key) const { return get<double>(key); }
std::optional<std::string> Job::text(std::string_view key) const { return get<std::string>(key); }
std::optional<Integers> Job::integers(std::string_view key) const { return get<Integers>(key); }
Texts Job::texts(std::string_view key) const { return get<Texts>(key).value_or(Texts()); }

std::optional<std::chrono::duration<double>> Job::duration(std::string_view key) const {
  return parse_duration(text(key).value_or(""));
}

std::map<std::string, Value> Job::named(std::string_view key) const {
  std::map<std::string, Value> values;
  for (const auto& [path, setting] : named_) {
    if (path.first == key) values.emplace(path.second, setting);
  }
  return values;
}

bool Job::is_given(std::string_view key) const {
  if (const std::optional<NamedKey> found = find_named(key)) return named_.contains({found->option->key, found->name});
  const Option* option = find_option(key);
  return option != nullptr && given_.contains(option->key) && is_set(given_.at(option->key).value);
}

bool Job::has_own_model() const { return !is_choice(known_option("model"), *text("model")); }

std::string Job::model_kind() const { return has_own_model() ? std::string(kOwnModel) : *text("model"); }

bool Job::streams() const { return has_read_stretch_ || std::ranges::any_of(texts("data"), is_stream); }

void Job::read_stretch(const std::string& path) {
  set("data", Texts{path});
  has_read_stretch_ = true;
}

Texts Job::labels() const {
  Texts all = texts("extra_labels");
  if (const std::optional<std::string> first = text("label")) all.insert(all.begin(), *first);
  return all;
}

int Job::servers() const {
  return static_cast<int>(integer("servers").value_or(text("strategy")->starts_with("ps-") ? 1 : 0));
}

Json Job::columns() const {
  Json table = Json::object();
  for (const auto& [path, setting] : columns_) table[path.first][path.second] = to_json(setting);
  for (const std::string& name : texts("ignore")) table[name] = {{"kind", features::kIgnore}};
  return table;
}

void Job::set(std::string_view key, const Value& value, std::string_view place) {
  if (key.starts_with(kColumns)) {
    set_column(key.substr(kColumns.size()), value, place);
    return;
  }
  if (const auto* several = std::get_if<Texts>(&value); key == "label" && several != nullptr && !several->empty()) {
    set(key, several->front(), place);
    if (several->size() > 1) set("extra_labels", Texts(several->begin() + 1, several->end()), place);
    return;
  }
  if (const std::optional<NamedKey> found = find_named(key)) {
    check_utf8(key, place);
    named_[{found->option->key, found->name}] = checked_value(*found->option, value, place);
    return;
  }
  const Option* option = find_option(key);
  if (!option) refuse_key(key, place);
  given_.insert_or_assign(option->key, Given{checked_value(*option, value, place), std::string(place)});
}

void Job::set_column(std::string_view name_and_key, const Value& value, std::string_view place) {
  check_utf8(name_and_key, place);
  const size_t dot = name_and_key.rfind('.');
  if (dot == std::string_view::npos) {
    throw InputError("{}: column {} is given no key. Write columns.NAME.KEY, as in columns.age.kind.", place,
                     quote(name_and_key));
  }
  const std::string name(name_and_key.substr(0, dot));
  const std::string key(name_and_key.substr(dot + 1));
  try {
    features::Settings::parse(Json::object({{name, Json::object({{key, to_json(value)}})}}));
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
  const auto* text = std::get_if<std::string>(&value);
  columns_[{name, key}] = text ? number_or_text(*text) : value;
}

void Job::fill(std::string_view key, const Value& value) {
  if (!is_set(this->value(key))) set(key, value);
}

void Job::overlay(const Job& upper) {
  const Job lower = *this;
  if (upper.is_given("label")) given_.erase("extra_labels");
  for (const auto& [key, given] : upper.given_) given_[key] = given;
  for (const auto& [path, setting] : upper.named_) named_[path] = setting;
  for (const auto& [path, setting] : upper.columns_) columns_[path] = setting;
  for (const Option& option : options()) {
    if (lower.uses(option) && !uses(option) && !upper.given_.contains(option.key)) given_.erase(option.key);
  }
}

namespace {

/// The option whose value says whether this one is used.
std::string_view owners_table(const Option& option) { return option.table().empty() ? "model" : option.table(); }

}  // namespace

std::string Job::why_unused(const Option& option) const {
  if (option.key == "patience" && (integer("epochs") || integer("steps"))) {
    return "patience is for stopping early, which epochs and steps turn off";
  }
  if ((option.key == "schedule.warmup" && integer("schedule.warmup_steps") > 0) ||
      (option.key == "schedule.warmup_steps" && number("schedule.warmup"))) {
    return "schedule.warmup and schedule.warmup_steps each give the length of the warm-up";
  }
  if (option.key == "folds" && !tunes()) return "folds is for `bivy tune`";
  if (option.rules.only_for.empty()) return "";
  const Texts owners = words_of(option.rules.only_for);
  const std::string_view table = owners_table(option);
  const std::string name = table == "model" ? model_kind() : *text(table);
  if (std::ranges::count(owners, name) > 0) return "";
  return fmt::format("{} is for {}, but the {} is {}", option.key, quote_list(owners), table, quote(name));
}

void Job::check_servers() const {
  const std::string strategy = *text("strategy");
  if (strategy.starts_with("ps-") && servers() == 0) throw InputError("{} needs a server. Pass --servers 1.", strategy);
  if (strategy.starts_with("ps-") && flag("balance")) {
    throw InputError("{} deals out work by itself, to whichever worker is free. Leave out --balance.", strategy);
  }
  if (strategy == "average" && servers() > 0)
    throw InputError("the strategy average uses no servers. Leave out --servers.");
  if (integer("strategy.backups") >= integer("workers")) {
    throw InputError("{}: {} would leave none of the {} to do the work. Raise --workers.",
                     given_.at("strategy.backups").place, counted(*integer("strategy.backups"), "backup"),
                     counted(*integer("workers"), "worker"));
  }
}

void Job::check_tuning() const {
  if (!tunes()) return;
  if (streams() || text("init_from") || flag("dry_run") || flag("profile")) {
    throw InputError("tuning trains new models on files. Leave out any stream, --init-from, --dry-run and --profile.");
  }
  if (servers() > 0 || text("strategy") != "allreduce" || text("device") != "cpu") {
    throw InputError(
        "each trial of a tuning runs on one thread of a CPU. Leave out --servers, --strategy and --device.");
  }
  if (number("valid") == 0) throw InputError("tuning needs rows to validate on. Leave out --valid 0.");
  if (integer("folds") > 1 && (!texts("valid").empty() || text("valid_time"))) {
    throw InputError("--folds draws its own validation rows. Leave it out, or leave out --valid and --valid-time.");
  }
}

void Job::check_all_are_used(bool optimizer_is_open) const {
  const bool kind_is_open = !is_given("model") && text("init_from");
  for (const auto& [key, given] : given_) {
    const Option& option = known_option(key);
    if (optimizer_is_open && key.starts_with("optimizer.")) continue;
    if (kind_is_open && !option.rules.only_for.empty() && owners_table(option) == "model") continue;
    const std::string reason = why_unused(option);
    if (is_set(given.value) && !reason.empty()) throw InputError("{}: {}. Leave it out.", given.place, reason);
  }
}

void Job::check() const {
  if (texts("data").empty()) {
    throw InputError("no data to train on. Name its files, as in: bivy train table.csv --label COLUMN --out run");
  }
  if (!text("out") && !flag("dry_run")) throw InputError("no run folder. Pass --out FOLDER.");
  check_command_flags(*this);
  // A model may bring its optimizer and its kind. The job is checked again once the model is open.
  const bool optimizer_is_open = !is_given("optimizer") && (has_own_model() || text("init_from"));
  check_all_are_used(optimizer_is_open);
  features::Settings::parse(columns());
  if (!has_own_model() && !text("init_from") && !named("inputs.NAME").empty()) {
    throw InputError("inputs feed a model of your own, and a built-in one takes every column. Pass --model PATH.");
  }
  for (const ModelOptions* kind : model_options()) {
    if (kind->name() == model_kind()) kind->check(*this);
  }
  if (integer("min_workers") > integer("workers")) {
    throw InputError("{}: min_workers is {}, which is more than the {}. Lower it, or raise --workers.",
                     given_.at("min_workers").place, *integer("min_workers"), counted(*integer("workers"), "worker"));
  }
  check_servers();
  check_tuning();
  check_pairs(*this);
  if (!optimizer_is_open && flag("optimizer.nesterov") && number("optimizer.momentum") == 0) {
    throw InputError("{}: Nesterov's method needs momentum. Pass --set optimizer.momentum=0.9.",
                     given_.at("optimizer.nesterov").place);
  }
  if (text("schedule") == "step" && !integer("schedule.every")) {
    throw InputError("{}: the step schedule needs a period. Pass --set schedule.every=STEPS.",
                     given_.at("schedule.name").place);
  }
}

std::vector<Difference> Job::differences(const Job& earlier, Effect effect) const {
  std::vector<Difference> found;
  const auto compare = [&](std::string_view key, const Value& before, const Value& now, std::string_view unset) {
    if (before != now) found.push_back({std::string(key), change_text(key, before, now, unset)});
  };
  Job before = earlier.with_paths(resolved);
  Job now = with_paths(resolved);
  for (const Option& option : options()) {
    if (option.rules.effect != effect || !before.uses(option) || !now.uses(option)) continue;
    compare(option.key, before.value(option.key), now.value(option.key), option.fallback == kAuto ? kAuto : "not set");
  }
  if (effect != Effect::Trajectory) return found;
  for (const auto& [path, setting] : before.named_) now.named_.try_emplace(path);
  for (const auto& [path, setting] : now.named_) {
    compare(named_key(path.first, path.second), before.named_[path], setting, "not set");
  }
  for (const auto& [path, setting] : before.columns_) now.columns_.try_emplace(path);
  for (const auto& [path, setting] : now.columns_) {
    compare(fmt::format("columns.{}.{}", quote(path.first), path.second), before.columns_[path], setting, "not set");
  }
  return found;
}

void Job::check_resumes(const Job& earlier) const {
  Texts changes;
  for (const Difference& difference : differences(earlier)) changes.push_back(difference.text);
  if (changes.empty()) return;
  throw InputError(
      "cannot resume {}, because the job has changed: {}. Restore that, or start anew with --overwrite "
      "or another --out.",
      text("out").value_or("the run"), fmt::join(changes, "; "));
}

Job Job::with_paths(const std::function<std::string(std::string_view)>& convert) const {
  Job converted = *this;
  for (auto& [key, given] : converted.given_) {
    const Option& option = known_option(key);
    const OptionType type = option.type;
    if (type != OptionType::Path && type != OptionType::Paths && type != OptionType::Holdout) continue;
    if (auto* path = std::get_if<std::string>(&given.value); path && !is_choice(option, *path)) {
      *path = key == "model.name" ? converted_model(*path, convert) : convert(*path);
    }
    if (key == "data" && streams()) continue;
    if (auto* paths = std::get_if<Texts>(&given.value)) std::ranges::transform(*paths, paths->begin(), convert);
  }
  return converted;
}

}  // namespace bivy::train
