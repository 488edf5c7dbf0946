#include "train/kinds/retrieval/grouping.h"

#include <nlohmann/json.hpp>

#include <bit>
#include <utility>

#include "base/text.h"
#include "models/retrieval/spill.h"
#include "train/options/choices.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;

/// A worker's thread holds one shard at a time.
constexpr int64_t kEventsInShard = int64_t{1} << 19;

}  // namespace

Grouping::Grouping(PieceRunner& runner, const Job& job, const retrieval::Design& design)
    : runner_(runner),
      job_(job),
      task_{.design = design,
            .skips_bad_rows = job.text("bad_rows").has_value(),
            .plan = {.seed = static_cast<uint64_t>(*job.integer("seed"))}},
      snapshot_(runner.cache(), design.snapshot),
      catalogue_(design.base < 0 ? retrieval::Catalogue(design.item_side.width())
                                 : retrieval::Snapshot(runner.cache(), design.base).catalogue(design)) {
  const retrieval::Design base =
      design.base < 0 ? retrieval::Design() : retrieval::Snapshot(runner.cache(), design.base).design();
  task_.design.pairs = base.pairs;
  task_.design.shards = base.shards;
}

std::vector<std::string> Grouping::spill(EventTask::Phase phase, const data::Table& table, std::string shown,
                                         const std::function<void(const Json&)>& take) {
  EventTask task{phase, task_.design, task_.skips_bad_rows};
  std::vector<std::string> spills;
  runner_.read(table, task.to_task(&table), std::ssize(table.pieces()), std::move(shown),
               [&](const PieceResult& result) {
                 const Json findings = Json::from_cbor(result.findings);
                 std::ranges::copy(findings.at("spills"), std::back_inserter(spills));
                 task_.design.user.allow(findings.at("user_type"));
                 task_.design.item.allow(findings.at("item_type"));
                 if (phase != EventTask::Phase::Items) rows_read_ += result.rows;
                 seen += result.irregularities;
                 take(findings);
               });
  return spills;
}

int64_t Grouping::read_events(const data::Table& table) {
  retrieval::TimeEvidence times;
  retrieval::SortingEvidence sorting;
  const int64_t before = rows_read_;
  task_.plan.events = spill(EventTask::Phase::Events, table, "reading events", [&](const Json& findings) {
    for (const Json& item : findings.at("items")) catalogue_.add(item.get_ref<const std::string&>());
    times.merge(findings.at("times"));
    sorting.merge(findings.at("sorting"));
  });
  if (const std::string& time = design().time; !time.empty()) {
    task_.plan.time_reading = static_cast<int64_t>(times.reading(time, column_settings(job_).of(time)));
  } else if (sorting.is_sorted_by_item()) {
    task_.plan.time_reading = -1;
  }
  return rows_read_ - before;
}

void Grouping::read_users(const data::Table& table) {
  task_.plan.users = spill(EventTask::Phase::Users, table, "reading users", [](const Json&) {});
}

int64_t Grouping::read_items(const data::Table& table) {
  const std::vector<std::string> spills = spill(EventTask::Phase::Items, table, "reading items", [](const Json&) {});
  const int64_t known = catalogue_.size();
  std::vector<bool> is_described(known);
  std::vector<float> side(design().item_side.width());
  retrieval::read_spills(snapshot_.folder(), spills, {0, retrieval::kSlots},
                         [&](std::string_view id, std::string_view row) {
                           const int32_t item = catalogue_.add(id);
                           is_described.resize(catalogue_.size());
                           if (is_described[item])
                             throw InputError("--items has two rows for {}. Keep one.", quote(id));
                           is_described[item] = true;
                           row.copy(reinterpret_cast<char*>(side.data()), row.size());
                           catalogue_.describe(item, side);
                         });
  remove(spills);
  return std::count(is_described.begin(), is_described.begin() + known, false);
}

void Grouping::group(double held_out) {
  retrieval::Design& design = task_.design;
  design.items = catalogue_.size();
  const auto wanted =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>((design.pairs + rows_read_) / kEventsInShard)));
  design.shards = std::clamp(wanted, design.shards, retrieval::kSlots);
  task_.phase = EventTask::Phase::Group;
  task_.plan.held_out = held_out;
  snapshot_.write(retrieval::Snapshot::kUncountedItems, catalogue_.to_tensors());

  std::vector<double> trained(design.items);
  std::vector<double> validated(design.items);
  const KindTask task = task_.to_task(nullptr);
  design.users = design.pairs = 0;
  runner_.run(task, std::vector<int64_t>(design.shards, 1), "grouping events by user", [&](const PieceResult& result) {
    const Json findings = Json::from_cbor(result.findings);
    design.users += findings.at("users").get<int64_t>();
    design.pairs += findings.at("pairs").get<int64_t>();
    for (const Json& item : findings.at("trained")) ++trained[item];
    for (const Json& item : findings.at("held_out")) ++validated[item];
    if (result.kept.rows > 0) rows.push_back(result.kept);
    if (result.held_out.rows > 0) valid_rows.push_back(result.held_out);
  });
  catalogue_.count({{trained.begin(), trained.end()}, {validated.begin(), validated.end()}});
  snapshot_.write(retrieval::Snapshot::kItems, catalogue_.to_tensors());
  snapshot_.write_design(design);
  for (const auto& files : {task_.plan.events, task_.plan.users, {retrieval::Snapshot::kUncountedItems}}) remove(files);
}

void Grouping::remove(const std::vector<std::string>& files) const {
  for (const std::string& name : files) data::remove_tree(data::join_path(snapshot_.folder(), name));
}

}  // namespace bivy::train
