#include "train/report/reporter.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "features/inspect.h"
#include "train/report/page.h"

namespace bivy::train {
namespace {

constexpr double kSecondsBetweenPages = 3;
/// Beyond this, the middle ones are dropped.
constexpr size_t kMostEvents = 300;

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::vector<Story::Column> columns_of(const models::Model& model) {
  const features::Preprocessing& fitted = model.preprocessing;
  std::map<std::string, Story::Column> known;
  for (const features::Label* label : fitted.labels()) {
    if (!label->column.empty()) known[label->column] = {"", "", treatment_of(*label)};
  }
  if (fitted.weight) known[fitted.weight->column] = {"", "number", "sample weight"};
  for (const features::Raw& raw : fitted.raw) {
    known[raw.column] = {"", fmt::format("{} {}", name_of(raw.dtype), to_string(raw.shape)),
                         raw.is_label() ? "label, as it is" : "as it is"};
  }
  for (const features::Feature& feature : fitted.features) {
    known[feature.column] = {"", std::string(feature.kind()), treatment_of(feature)};
  }
  std::vector<Story::Column> columns;
  for (const std::string& name : model.header.names) {
    columns.push_back(known.contains(name) ? known[name] : Story::Column{"", "", "ignored"});
    columns.back().name = name;
  }
  return columns;
}

template <typename T>
void add_bounded(std::vector<T>& list, T item) {
  if (list.size() == kMostEvents) list.erase(list.begin() + (kMostEvents / 2));
  list.push_back(std::move(item));
}

}  // namespace

Reporter::Reporter(RunPaths paths) : paths_(std::move(paths)) { story_.began = unix_time(); }

void Reporter::begin(const Job& job, const models::Model& model) {
  story_.job = job;
  story_.name = data::base_name(paths_.root.substr(0, paths_.root.find_last_not_of("/.") + 1));
  story_.parameters = model.parameters();
  story_.columns = columns_of(model);
  for (const features::Label* label : model.preprocessing.labels()) story_.labels.push_back(*label);
  begun_ = true;
}

void Reporter::note(std::string_view text) { add_bounded(story_.events, {unix_time(), std::string(text)}); }

void Reporter::rewind() {
  story_.loss = {};
  story_.validation.clear();
  events_.reset();
  events_.emplace(paths_);
}

void Reporter::add_metrics(std::string_view line) {
  const Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto has = [&](const char* key) { return record.contains(key) && record[key].is_number(); };
  if (!has("step") || !has("time") || !has("workers")) return;
  const double step = record["step"];
  const double time = record["time"];
  if (has("loss")) {
    story_.loss.add({step, record["loss"]});
    events_->add("train/loss", record["step"], time, record["loss"]);
  }
  const Json valid = record.value("valid", Json::object());
  for (const auto& [key, value] : valid.items()) {
    if (key == "rows" || !value.is_number()) continue;
    story_.validation[key].add({step, value});
    events_->add("valid/" + key, record["step"], time, value);
  }
  const double workers = record["workers"];
  const bool is_change =
      story_.workers.empty() || (story_.workers.back()[1] != workers && time > story_.workers.back()[0]);
  if (is_change && time >= story_.began) add_bounded(story_.workers, {time, workers});
}

void Reporter::add_time(int worker, const std::string& name, const Pace& time) {
  story_.times[worker].first = name;
  story_.times[worker].second += time;
}

void Reporter::show(const Status& status) {
  if (status.phase != "training") return;
  story_.rows_per_second = status.rows_per_second.value_or(0);
  story_.last_step = status.total.value_or(0);
}

void Reporter::conclude(models::Importance importance, std::vector<TrialSummary> trials) {
  story_.importance = std::move(importance);
  story_.trials = std::move(trials);
}

void Reporter::write(const Progress& progress) {
  story_.progress = progress;
  written_at_ = story_.now = unix_time();
  writing_ = std::async(std::launch::async,
                        [path = paths_.report(), story = story_] { data::write_file(path, report_page(story)); });
}

void Reporter::refresh(const Progress& progress) {
  const bool is_free = !writing_.valid() || writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  if (begun_ && is_free && unix_time() - written_at_ >= kSecondsBetweenPages) write(progress);
}

void Reporter::finish(const Progress& progress, std::string status, std::string error) {
  if (!begun_) return;
  story_.status = std::move(status);
  story_.error = std::move(error);
  writing_ = {};
  write(progress);
  events_.reset();  // meanwhile
  writing_.get();
}

}  // namespace bivy::train
