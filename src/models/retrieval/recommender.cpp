#include "models/retrieval/recommender.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/text.h"
#include "cpu/backend.h"
#include "models/forward.h"

namespace bivy::models::retrieval {
namespace {

constexpr const char* kIndexPart = "index";
constexpr int64_t kUsersToCalibrate = 1000;

std::vector<std::vector<int32_t>> sorted_items_of(const Users& users) {
  std::vector<std::vector<int32_t>> had;
  for (int64_t i = 0; i < users.size(); ++i)
    std::ranges::sort(had.emplace_back(users[i].had.begin(), users[i].had.end()));
  return had;
}

/// One tower on one thread.
class TowerRunner {
 public:
  TowerRunner(const Graph& graph, const char* output, TensorMap weights)
      : output_(output),
        weights_(std::move(weights)),
        backend_(cpu::make_backend(pool_)),
        forward_(graph, {output}, weights_, *backend_) {}

  Tensor operator()(const TensorMap& inputs) { return forward_.run(inputs, inputs.begin()->second.rows()).at(output_); }

 private:
  const char* output_;
  TensorMap weights_;
  ThreadPool pool_{1};
  std::unique_ptr<Backend> backend_;
  Forward forward_;
};

}  // namespace

void check_top(int64_t top, std::string_view name) {
  if (top < 1 || top > kMostTop) throw InputError("{} must be from 1 to {}, not {}.", name, with_commas(kMostTop), top);
}

struct Recommender::Workspace {
  explicit Workspace(const Recommender& owner)
      : user_tower(owner.graph_, kUserVector, owner.weights_), search(owner.item_vectors_) {}

  TowerRunner user_tower;
  ExactSearch search;
};

Recommender::Recommender(const StoredModel& stored, std::string_view path, bool is_exact)
    : graph_(stored.model.graph),
      snapshot_(Design::of(stored.model, path), stored.weights),
      catalogue_(snapshot_.catalogue()),
      inputs_(design_, catalogue_, /*with_held_out=*/true),
      weights_(weights_of({stored.model, towers_among(stored.weights)})),
      free_workspaces_(std::max(std::thread::hardware_concurrency(), 1U)) {
  TowerRunner item_tower(graph_, kItemVector, weights_);
  item_vectors_ = inputs_.item_vectors(std::ref(item_tower));
  if (const TensorSources index = part_of(stored.weights, kIndexPart); index.contains("tiers") && !is_exact) {
    index_.emplace(index, item_vectors_);
  }
}

Recommender::~Recommender() = default;

template <typename Work>
auto Recommender::with_workspace(const Work& work) const {
  free_workspaces_.acquire();
  const absl::Cleanup release = [this] { free_workspaces_.release(); };
  std::unique_ptr<Workspace> workspace;
  {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(std::make_unique<Workspace>(*this));
    workspace = std::move(idle_.back());
    idle_.pop_back();
  }
  auto result = work(*workspace);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(workspace));
  return result;
}

Tensor Recommender::user_vectors(const Users& users) const {
  return with_workspace(
      [&](Workspace& workspace) { return inputs_.user_vectors(users, std::ref(workspace.user_tower)); });
}

std::vector<std::vector<Found>> Recommender::recommend(const Users& users, int64_t top) const {
  const Tensor queries = user_vectors(users);
  const std::vector<std::vector<int32_t>> had = sorted_items_of(users);
  std::vector<std::vector<Found>> lists(users.size());
  return with_workspace([&](Workspace& workspace) {
    // The rest share one exact search. Among them are the users who have had nothing, as they are unlike those on whom
    // the index was tried.
    std::vector<int64_t> rest;
    std::vector<float> their_queries;
    std::vector<std::vector<int32_t>> their_items;
    for (int64_t i = 0; i < users.size(); ++i) {
      const std::span<const float> query = queries.slice_rows(i, 1).values<float>();
      if (auto list = index_ && !had[i].empty() ? index_->best(query, had[i], top) : std::nullopt) {
        lists[i] = std::move(*list);
        continue;
      }
      rest.push_back(i);
      their_queries.insert(their_queries.end(), query.begin(), query.end());
      their_items.push_back(had[i]);
    }
    const Tensor some = Tensor::of({std::ssize(rest), queries.shape()[1]}, their_queries);
    for (size_t i = 0; std::vector<Found>& list : workspace.search.best(some, their_items, top)) {
      lists[rest[i++]] = std::move(list);
    }
    return std::move(lists);
  });
}

TensorMap Recommender::build_index(ThreadPool& pool, const std::function<void()>& check_in) const {
  Users users(design_);
  for (int64_t shard = 0; shard < design_.shards && users.size() < kUsersToCalibrate; ++shard) {
    const Users all = read_shard(shard);
    std::vector<int64_t> active;
    for (int64_t i = 0; i < all.size(); ++i) {
      if (!all[i].had.empty()) active.push_back(i);
    }
    const int64_t count = std::min(std::ssize(active), kUsersToCalibrate - users.size());
    for (int64_t i = 0; i < count; ++i) users.push_back(all[active[i * std::ssize(active) / count]]);
  }
  return as_part(kIndexPart,
                 Index::build(item_vectors_, {user_vectors(users), sorted_items_of(users)}, pool, check_in));
}

}  // namespace bivy::models::retrieval
