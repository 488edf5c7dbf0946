#include "models/retrieval/recommender.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/text.h"
#include "cpu/backend.h"
#include "models/forward.h"
#include "models/retrieval/snapshot.h"

namespace bivy::models::retrieval {
namespace {

constexpr const char* kIndexPart = "index";
/// An index is searched as widely as it must be to find this share of some users' top 10.
constexpr int64_t kUsualTop = 10;
constexpr double kWantedRecall = 0.97;
constexpr int64_t kUsersToCalibrate = 500;
/// Beyond this, exact search is about as quick.
constexpr int64_t kMostBreadth = 2048;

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
      : user_tower(owner.stored_.model.graph, kUserVector, owner.weights_), search(owner.item_vectors_) {}

  TowerRunner user_tower;
  ExactSearch search;
};

Recommender::Recommender(StoredModel stored, std::string_view path, bool is_exact)
    : stored_(std::move(stored)),
      design_(Design::of(stored_.model, path)),
      catalogue_(part_of(stored_.weights, Snapshot::kItems), design_.item_side.width()),
      inputs_(design_, catalogue_, /*with_held_out=*/true),
      free_workspaces_(std::max(std::thread::hardware_concurrency(), 1U)) {
  if (catalogue_.size() != design_.items) refuse_damaged("list of items");
  for (const auto& [name, variable] : stored_.model.graph.variables()) {
    if (variable.role != Variable::Role::State) weights_[name] = stored_.weights.at(name).copy();
  }
  TowerRunner item_tower(stored_.model.graph, kItemVector, weights_);
  item_vectors_ = inputs_.item_vectors(std::ref(item_tower));
  if (const TensorSources index = part_of(stored_.weights, kIndexPart); index.contains("graph") && !is_exact) {
    const std::vector<int64_t> breadth = read_array<int64_t>(index, "breadth");
    if (breadth.size() != 1 || breadth[0] < kUsualTop || breadth[0] > kMostBreadth) refuse_damaged("index");
    const std::vector<float> weight = read_array<float>(index, "weight");
    if (weight.size() != 1) refuse_damaged("index");
    breadth_ = breadth[0];
    index_.emplace(index.at("graph").read({0, index.at("graph").rows()}), item_vectors_, weight[0]);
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

Users Recommender::read_shard(int64_t shard) const {
  return {part_of(stored_.weights, Snapshot::users_part(shard)), design_};
}

Tensor Recommender::user_vectors(const Users& users) const {
  return with_workspace(
      [&](Workspace& workspace) { return inputs_.user_vectors(users, std::ref(workspace.user_tower)); });
}

std::vector<std::vector<Found>> Recommender::recommend(const Users& users, int64_t top) const {
  const Tensor queries = user_vectors(users);
  const std::vector<std::vector<int32_t>> had = sorted_items_of(users);
  const int64_t breadth = breadth_ + (2 * std::max<int64_t>(top - kUsualTop, 0));
  return with_workspace([&](Workspace& workspace) {
    if (!index_ || breadth > kMostBreadth) return workspace.search.best(queries, had, top);
    std::vector<std::vector<Found>> lists;
    for (int64_t i = 0; i < users.size(); ++i) {
      const Tensor query = queries.slice_rows(i, 1);
      lists.push_back(index_->best(query.values<float>(), had[i], top, breadth));
      // The graph need not lead to every item.
      if (std::ssize(lists.back()) < top) lists.back() = workspace.search.best(query, {&had[i], 1}, top)[0];
    }
    return lists;
  });
}

TensorMap Recommender::build_index(ThreadPool& pool, const std::function<void()>& check_in) const {
  Users users(design_);
  for (int64_t shard = 0; shard < design_.shards && users.size() < kUsersToCalibrate; ++shard) {
    const Users all = read_shard(shard);
    const int64_t count = std::min(all.size(), kUsersToCalibrate);
    for (int64_t i = 0; i < count; ++i) users.push_back(all[i * all.size() / count]);
  }
  const Tensor queries = user_vectors(users);
  const std::vector<std::vector<int32_t>> had = sorted_items_of(users);
  const std::vector<std::vector<Found>> exact = ExactSearch(item_vectors_).best(queries, had, kUsualTop);

  const float weight = Index::popularity_weight(item_vectors_, queries);
  const Tensor saved = Index::build(item_vectors_, weight, pool, check_in);
  const Index index(saved, item_vectors_, weight);
  for (int64_t breadth = 24; breadth <= kMostBreadth; breadth = breadth * 4 / 3) {
    check_in();
    double wanted = 0;
    double found = 0;
    for (int64_t i = 0; i < users.size(); ++i) {
      wanted += static_cast<double>(exact[i].size());
      for (const Found& one : index.best(queries.slice_rows(i, 1).values<float>(), had[i], kUsualTop, breadth)) {
        found += static_cast<double>(std::ranges::count(exact[i], one.item, &Found::item));
      }
    }
    if (found < kWantedRecall * wanted) continue;
    return {{name_in_model(kIndexPart, "graph"), saved},
            {name_in_model(kIndexPart, "weight"), tensor_of(std::vector{weight})},
            {name_in_model(kIndexPart, "breadth"), tensor_of(std::vector{breadth})}};
  }
  return {};
}

}  // namespace bivy::models::retrieval
