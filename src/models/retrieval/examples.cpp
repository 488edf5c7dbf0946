#include "models/retrieval/examples.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/random.h"
#include "base/text.h"
#include "data/storage/safetensors.h"
#include "models/forward.h"
#include "models/retrieval/spill.h"
#include "models/retrieval/towers.h"

namespace bivy::models::retrieval {
namespace {

/// So that a few heavy users neither decide the validation nor lose much of their training.
constexpr int64_t kMostHeldOutOfOneUser = 10;

/// An item has gone missing once its popularity has foretold this many events in vain. Chance alone does that to an
/// eighth.
constexpr double kLeastMissedEvents = 2;

struct Event {
  double time;
  int32_t item;
};

absl::flat_hash_set<int32_t> items_of(const std::vector<Event>& events) {
  absl::flat_hash_set<int32_t> items;
  for (const Event& event : events) items.insert(event.item);
  return items;
}

/// All that is known of one user.
struct Person {
  std::string id;
  std::vector<int32_t> had_before;
  std::vector<float> side;
  bool is_newly_described = false;
  std::vector<Event> events;
};

class People {
 public:
  Person& named(std::string_view id) {
    const auto [number, is_new] = numbers_.emplace(id);
    if (is_new) {
      number = all_.size();
      all_.push_back({.id = std::string(id)});
    }
    return all_[number];
  }

  bool has(std::string_view id) const { return numbers_.find(id) != nullptr; }

  /// Without those in which a user has an item again.
  int64_t distinct_events() const {
    int64_t count = 0;
    for (const Person& person : all_) count += std::ssize(items_of(person.events));
    return count;
  }

  std::vector<Person> sorted() && {
    std::ranges::sort(all_, id_less, &Person::id);
    return std::move(all_);
  }

 private:
  features::TextMap<size_t> numbers_;
  std::vector<Person> all_;
};

/// Writes training rows to the cache a block at a time.
class ExampleWriter {
 public:
  ExampleWriter(const Design& design, const std::string& cache, std::string name)
      : writer_(cache, std::move(name)), block_(user_rows(design, kBlock)) {
    for (const char* tensor : {kItem, kDraw}) block_[tensor] = Tensor(DType::Int32, {kBlock});
  }

  void add(const Users::User& user, int32_t item, uint64_t draw) {
    put_user(user, block_, filled_);
    block_.at(kItem).values<int32_t>()[filled_] = item;
    block_.at(kDraw).values<int32_t>()[filled_] = static_cast<int32_t>(draw >> 33U);
    if (++filled_ == kBlock) flush();
  }

  data::CacheFile finish() {
    if (filled_ > 0) flush();
    return writer_.finish();
  }

 private:
  static constexpr int64_t kBlock = 1024;

  void flush() { writer_.append(slice_rows(block_, 0, std::exchange(filled_, 0))); }

  data::CacheWriter writer_;
  TensorMap block_;
  int64_t filled_ = 0;
};

class ShardGrouper {
 public:
  ShardGrouper(const Design& design, const Foundation& foundation, const GroupingPlan& plan, int64_t shard,
               const std::string& cache)
      : design_(design),
        foundation_(foundation),
        plan_(plan),
        shard_(shard),
        cache_(cache),
        cases_(design),
        examples_(design, cache, fmt::format("rows-{}-{}", design.snapshot, shard)),
        result_{.users = Users(design)} {}

  GroupedShard run(const std::function<void()>& check_in) {
    People people = gather(check_in);
    if (foundation_.base) {
      plan_replay(static_cast<double>(people.distinct_events() * design_.shards));
      add_earlier(people);
    }
    for (Person& person : std::move(people).sorted()) {
      if (result_.users.size() % 1024 == 0) check_in();
      follow(person);
    }
    result_.rows = examples_.finish();
    if (cases_.size() > 0) write_cases();
    result_.user_count += result_.users.size();
    result_.pairs += result_.users.pairs();
    return std::move(result_);
  }

 private:
  std::vector<int32_t> still_known(std::span<const int32_t> items) const {
    std::vector<int32_t> known(items.begin(), items.end());
    if (foundation_.new_numbers.empty()) return known;
    for (int32_t& item : known) item = foundation_.new_numbers[item];
    std::erase(known, -1);
    return known;
  }

  void add_earlier(People& people) {
    const Snapshot& base = *foundation_.base;
    const Users earlier = base.users(shard_ * base.design().shards / design_.shards);
    for (int64_t i = 0; i < earlier.size(); ++i) {
      const auto [id, had, side] = earlier[i];
      if (plan_.is_increment && !people.has(id)) {
        replay(earlier[i]);
        ++result_.user_count;
        result_.pairs += std::ssize(had);
        continue;
      }
      if (shard_of(id, design_.shards) != shard_) continue;
      std::vector<int32_t> known = still_known(had);
      // A user of whom nothing is left is forgotten too.
      const bool is_described = !side.empty() && side[0] > 0;
      if (known.empty() && !had.empty() && !is_described) continue;
      Person& person = people.named(id);
      person.had_before = std::move(known);
      if (!person.is_newly_described) person.side.assign(side.begin(), side.end());
    }
  }

  People gather(const std::function<void()>& check_in) const {
    People people;
    const Range slots = share_of(kSlots, shard_, design_.shards);
    read_spills(cache_, plan_.users, slots, [&](std::string_view id, std::string_view side) {
      Person& person = people.named(id);
      if (std::exchange(person.is_newly_described, true)) {
        throw InputError("--users has two rows for {}. Keep one.", quote(id));
      }
      person.side.resize(side.size() / sizeof(float));
      side.copy(reinterpret_cast<char*>(person.side.data()), side.size());
    });
    each_event(plan_, slots, cache_, check_in, [&](std::string_view id, double time, std::string_view item) {
      people.named(id).events.push_back({time, foundation_.catalogue.find(item).value()});
    });
    return people;
  }

  /// Earlier events never outweigh the new ones by more than they do in the items' popularity.
  void plan_replay(double new_rows) {
    const Catalogue& catalogue = foundation_.catalogue;
    rows_for_popularity_ = new_rows / std::max(catalogue.popularity(), 1.0);
    replay_chance_ = std::min(plan_.replay * rows_for_popularity_, catalogue.kept_after(new_rows));
  }

  bool has_gone_missing(int32_t item) const {
    return foundation_.is_met[item] == 0 &&
           foundation_.catalogue.missed_events(item, rows_for_popularity_) >= kLeastMissedEvents;
  }

  /// The towers would unlearn the items that the new events lack. Earlier events of the others would only be learnt by
  /// rote.
  void replay(const Users::User& user) {
    if (replay_chance_ == 0) return;
    const uint64_t key = named_stream(key_of(user.id), "replay");
    for (size_t i = 0; i < user.had.size(); ++i) {
      const int32_t item = user.had[i];
      if (random_unit(key, 2 * i) >= replay_chance_ * foundation_.catalogue.freshness(item)) continue;
      if (!has_gone_missing(item)) continue;
      examples_.add({user.id, user.had.first(i), user.side}, item, random_bits(key, (2 * i) + 1));
      result_.replayed.push_back(item);
    }
  }

  uint64_t key_of(std::string_view user) const { return named_stream(random_bits(plan_.seed, design_.snapshot), user); }

  /// Goes through the user's events in order. An item is learnt where it first comes, and a repeat only makes it
  /// recent.
  void follow(Person& person) {
    std::ranges::stable_sort(person.events, {}, &Event::time);
    absl::flat_hash_set<int32_t> to_come = items_of(person.events);
    // Without those, so that events that an earlier model has had are learnt as they were then.
    std::vector<int32_t> trail = std::move(person.had_before);
    absl::flat_hash_set<int32_t> had_again;
    std::erase_if(trail, [&](int32_t item) { return to_come.contains(item) && had_again.insert(item).second; });
    replay({person.id, trail, person.side});
    std::vector<int32_t> recent(trail.end() - std::min(design_.history, std::ssize(trail)), trail.end());

    const uint64_t key = key_of(person.id);
    const auto share =
        static_cast<int64_t>((plan_.held_out * static_cast<double>(to_come.size())) + random_unit(key, 0));
    const int64_t held_out = std::min({share, kMostHeldOutOfOneUser, std::ssize(to_come) - 1});
    for (const auto& [time, item] : person.events) {
      const bool is_new = to_come.erase(item) > 0;
      if (is_new && !had_again.contains(item)) result_.first_had.push_back(item);
      if (is_new && std::ssize(to_come) >= held_out) {
        examples_.add({person.id, recent, person.side}, item, random_bits(key, trail.size() + 1));
        result_.trained.push_back(item);
      } else if (is_new) {
        cases_.push_back({"", without_repeats(trail), person.side});
        result_.held_out.push_back(item);
      }
      trail.push_back(item);
      std::erase(recent, item);
      if (std::ssize(recent) == design_.history) recent.erase(recent.begin());
      recent.push_back(item);
    }
    result_.users.push_back({person.id, without_repeats(trail), person.side});
  }

  void write_cases() {
    data::write_safetensors(cases_in(cache_, shard_), cases_.to_tensors());
    std::vector<int32_t> numbers(cases_.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    data::CacheWriter writer(cache_, fmt::format("validation-{}-{}", design_.snapshot, shard_));
    writer.append({{kItem, tensor_of(result_.held_out)},
                   {kCase, tensor_of(numbers)},
                   {kCaseShard, tensor_of(std::vector(numbers.size(), static_cast<int32_t>(shard_)))}});
    result_.valid_rows = writer.finish();
  }

  const Design& design_;
  const Foundation& foundation_;
  const GroupingPlan& plan_;
  int64_t shard_;
  const std::string& cache_;
  /// The new rows of all the shards, over the popularity of all the items.
  double rows_for_popularity_ = 0;
  /// Times an item's freshness, the chance that an earlier event with it is trained on again.
  double replay_chance_ = 0;
  Users cases_;
  ExampleWriter examples_;
  GroupedShard result_;
};

}  // namespace

std::string event_record(const features::Readings& time, std::string_view item) {
  return std::string(reinterpret_cast<const char*>(time.data()), sizeof time).append(item);
}

void each_event(const GroupingPlan& plan, Range slots, const std::string& cache, const std::function<void()>& check_in,
                const VisitEvent& visit) {
  for (const std::string& spill : plan.events) {
    check_in();
    read_spills(cache, {&spill, 1}, slots, [&](std::string_view id, std::string_view record) {
      features::Readings time{};
      const std::string_view item = record.substr(record.copy(reinterpret_cast<char*>(time.data()), sizeof time));
      const double when = plan.time_reading < 0 ? random_unit(named_stream(named_stream(plan.seed, id), item), 0)
                                                : time.at(plan.time_reading);
      visit(id, when, item);
    });
  }
}

std::string cases_in(const std::string& cache, int64_t shard) {
  return data::join_path(cache, fmt::format("cases-{}", shard));
}

Foundation::Foundation(const Design& design, const std::string& cache) : catalogue(design.item_side.width()) {
  if (design.base < 0) return;
  catalogue = base.emplace(SnapshotStore(cache).open(design.base)).catalogue();
  catalogue.pass(design.snapshot - design.base);
  new_numbers = catalogue.forget_idle(design.evict_after);
}

GroupedShard group_shard(const Design& design, const Foundation& foundation, const GroupingPlan& plan, int64_t shard,
                         const std::string& cache, const std::function<void()>& check_in) {
  return ShardGrouper(design, foundation, plan, shard, cache).run(check_in);
}

}  // namespace bivy::models::retrieval
