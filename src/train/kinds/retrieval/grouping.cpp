#include "train/kinds/retrieval/grouping.h"

#include <nlohmann/json.hpp>

#include <bit>
#include <map>
#include <utility>

#include "base/text.h"
#include "data/storage/safetensors.h"
#include "models/retrieval/spill.h"
#include "train/options/choices.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;

/// A worker's thread holds one shard at a time.
constexpr int64_t kEventsInShard = int64_t{1} << 19;
/// Reading a snapshot goes through them all.
constexpr size_t kMostIncrements = 64;

}  // namespace

Grouping::Grouping(PieceRunner& runner, const Job& job, const retrieval::Design& design)
    : runner_(runner),
      job_(job),
      task_{.design = design,
            .skips_bad_rows = job.text("bad_rows").has_value(),
            .plan = {.seed = static_cast<uint64_t>(*job.integer("seed"))}},
      foundation_(design, runner.cache()) {
  const retrieval::Design base = foundation_.base ? foundation_.base->design() : retrieval::Design();
  task_.design.pairs = base.pairs;
  task_.design.shards = base.shards;
  task_.design.whole = base.whole;
  task_.design.increments = base.increments;
  task_.design.stored_pairs = base.stored_pairs;
}

std::vector<std::string> Grouping::spill(EventTask::Phase phase, const data::Table& table, std::string shown,
                                         const std::function<void(const Json&)>& take) {
  EventTask task{phase, task_.design, task_.skips_bad_rows};
  has_read_side_table_ = has_read_side_table_ || phase != EventTask::Phase::Events;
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
    for (const Json& id : findings.at("items")) {
      const int32_t item = catalogue_.add(id.get_ref<const std::string&>());
      foundation_.is_met.resize(catalogue_.size());
      foundation_.is_met[item] = 1;
    }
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

std::vector<std::string> Grouping::notes() const {
  std::vector<std::string> all = seen.notes();
  if (task_.plan.time_reading < 0) {
    all.emplace_back("The rows are sorted by item and there is no --time, so each user's events go in a random order.");
  } else if (design().time.empty()) {
    all.emplace_back("There is no --time, so the rows' order is taken for that of the events.");
  }
  return all;
}

void Grouping::read_users(const data::Table& table) {
  task_.plan.users = spill(EventTask::Phase::Users, table, "reading users", [](const Json&) {});
}

int64_t Grouping::read_items(const data::Table& table) {
  const std::vector<std::string> spills = spill(EventTask::Phase::Items, table, "reading items", [](const Json&) {});
  const int64_t known = catalogue_.size();
  std::vector<bool> is_described(known);
  std::vector<float> side(design().item_side.width());
  retrieval::read_spills(runner_.cache(), spills, {0, retrieval::kSlots},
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

// The whole is written anew when the increments have grown as large as it is.
bool Grouping::makes_increment() const {
  const retrieval::Design& now = design();
  return job_.streams() && foundation_.base && foundation_.base->design().shards == now.shards &&
         foundation_.new_numbers.empty() && !has_read_side_table_ && now.increments.size() < kMostIncrements &&
         now.stored_pairs <= 2 * now.pairs;
}

bool Grouping::has_met_earlier_item() const {
  return std::ranges::count(std::span(foundation_.is_met).first(earlier_items_), 1) > 0;
}

void Grouping::group(double held_out) {
  retrieval::Design& design = task_.design;
  design.items = catalogue_.size();
  const auto wanted =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>((design.pairs + rows_read_) / kEventsInShard)));
  design.shards = std::clamp(wanted, design.shards, retrieval::kSlots);
  task_.phase = EventTask::Phase::Group;
  task_.plan.held_out = held_out;
  task_.plan.replay = *job_.number("model.replay");
  const bool is_increment = task_.plan.is_increment = makes_increment();
  TensorMap items = catalogue_.ids_from(earlier_items_);
  items["is_met"] = retrieval::tensor_of(foundation_.is_met);
  data::write_safetensors(new_items_in(runner_.cache()), items);

  // A float would stop counting.
  std::map<std::string, std::vector<double>> counts;
  for (const auto& [name, part] : retrieval::kTallyParts) counts[name].resize(design.items);
  std::vector<std::string> shard_files;
  TensorMap increment;
  const KindTask task = task_.to_task(nullptr);
  design.users = design.pairs = 0;
  if (!is_increment) design.stored_pairs = 0;
  runner_.run(task, std::vector<int64_t>(design.shards, 1), "grouping events by user", [&](const PieceResult& result) {
    const Json findings = Json::from_cbor(result.findings);
    design.users += findings.at("users").get<int64_t>();
    design.pairs += findings.at("pairs").get<int64_t>();
    design.stored_pairs += findings.at("stored_pairs").get<int64_t>();
    if (is_increment) {
      const Json::binary_t& bytes = findings.at("stored").get_binary();
      increment.merge(data::parse_safetensors(std::string(bytes.begin(), bytes.end()), "a worker's message"));
    } else {
      shard_files.push_back(findings.at("stored"));
    }
    for (auto& [name, of_items] : counts) {
      for (const Json& item : findings.at(name)) ++of_items[item];
    }
    replayed += std::ssize(findings.at("replayed"));
    if (result.kept.rows > 0) rows.push_back(result.kept);
    if (result.held_out.rows > 0) valid_rows.push_back(result.held_out);
  });
  retrieval::Catalogue::Tally tally;
  for (const auto& [name, part] : retrieval::kTallyParts)
    (tally.*part).assign(counts[name].begin(), counts[name].end());
  catalogue_.count(std::move(tally));
  if (is_increment) {
    add_increment(std::move(increment));
  } else {
    replace_whole(shard_files);
  }
  retrieval::SnapshotStore(runner_.cache()).commit(design);
  remove(task_.plan.events);
  remove(task_.plan.users);
}

void Grouping::add_increment(TensorMap users) {
  retrieval::Design& design = task_.design;
  users.merge(retrieval::as_part(retrieval::in_increment(design.increments.size(), retrieval::kItemsPart),
                                 catalogue_.increment(earlier_items_, design.snapshot - design.base)));
  design.increments.push_back(retrieval::SnapshotStore(runner_.cache()).write_file(design.snapshot, users));
}

void Grouping::replace_whole(const std::vector<std::string>& shard_files) {
  retrieval::Design& design = task_.design;
  const TensorMap items = retrieval::as_part(retrieval::kItemsPart, catalogue_.to_tensors());
  design.whole = {retrieval::SnapshotStore(runner_.cache()).write_file(design.snapshot, items)};
  design.whole.insert(design.whole.end(), shard_files.begin(), shard_files.end());
  design.increments.clear();
}

void Grouping::remove(const std::vector<std::string>& files) const {
  for (const std::string& name : files) data::remove_tree(data::join_path(runner_.cache(), name));
}

}  // namespace bivy::train
