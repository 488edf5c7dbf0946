#include "models/retrieval/later_events.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <utility>

#include "models/retrieval/ranks.h"

namespace bivy::models::retrieval {
namespace {

/// So many share a pass over the items.
constexpr int64_t kCasesAtOnce = 256;

struct LaterEvent {
  double time;
  std::string item;
};

class EventRanker {
 public:
  EventRanker(const Recommender& model, const std::function<void()>& check_in)
      : model_(model),
        check_in_(check_in),
        tally_(model.item_vectors(), model.catalogue().log_popularity(/*with_held_out=*/true)),
        cases_(model.design()) {}

  /// `events` are in order.
  void follow(const std::optional<Users::User>& known, const std::vector<LaterEvent>& events) {
    if (!known) tally_.count_unknown_user();
    const Users::User user = known.value_or(Users::User());
    const Catalogue& catalogue = model_.catalogue();
    absl::flat_hash_set<std::string_view> to_come;
    for (const LaterEvent& event : events) to_come.insert(event.item);
    std::vector<int32_t> had(user.had.begin(), user.had.end());
    const size_t repeats = std::erase_if(had, [&](int32_t item) { return to_come.contains(catalogue.id(item)); });
    tally_.count_repeats(static_cast<int64_t>(repeats));
    for (const LaterEvent& event : events) {
      const bool is_new = to_come.erase(event.item) > 0;
      const std::optional<int32_t> item = catalogue.find(event.item);
      if (!item) {
        if (is_new) tally_.add_unknown_item();
        continue;
      }
      if (is_new) {
        add_case({"", had, user.side}, *item);
      } else {
        std::erase(had, *item);
      }
      had.push_back(*item);
    }
  }

  std::string finish() {
    if (!wanted_.empty()) rank();
    return tally_.to_bytes();
  }

 private:
  void add_case(const Users::User& user, int32_t item) {
    cases_.push_back(user);
    wanted_.push_back(item);
    if (cases_.size() == kCasesAtOnce) rank();
  }

  void rank() {
    check_in_();
    tally_.add(cases_, model_.user_vectors(cases_), wanted_);
    cases_ = Users(model_.design());
    wanted_.clear();
  }

  const Recommender& model_;
  const std::function<void()>& check_in_;
  RankTally tally_;
  Users cases_;
  std::vector<int32_t> wanted_;
};

}  // namespace

std::string rank_later_events(const Recommender& model, const GroupingPlan& plan, int64_t shard, int64_t shards,
                              const std::string& cache, const std::function<void()>& check_in) {
  std::map<std::string, std::vector<LaterEvent>> by_user;
  each_event(plan, share_of(kSlots, shard, shards), cache, check_in,
             [&](std::string_view user, double time, std::string_view item) {
               by_user[std::string(user)].push_back({time, std::string(item)});
             });
  const Users known = model.read_shard(shard * model.design().shards / shards);
  EventRanker ranker(model, check_in);
  for (auto& [id, events] : by_user) {
    std::ranges::stable_sort(events, {}, &LaterEvent::time);
    ranker.follow(known.find(id), events);
  }
  return ranker.finish();
}

}  // namespace bivy::models::retrieval
