#include "models/retrieval/towers.h"

#include <cmath>
#include <numeric>

#include "keyed/lookup.h"
#include "models/forward.h"
#include "models/retrieval/examples.h"
#include "nn/arrays.h"
#include "nn/layers.h"
#include "nn/norms.h"

namespace bivy::models::retrieval {
namespace {

using namespace ops;

constexpr const char* kNegative = "negative";
constexpr const char* kRecentSide = "recent_side";
/// How many of the latest items come with their side columns, and how many go to the hidden layer one by one.
constexpr int64_t kDescribedItems = 8;
constexpr int64_t kLatestItems = 3;
/// How many weighted means of the history there are.
constexpr int64_t kHeads = 4;
/// Items' vectors start small, and a user's must not.
constexpr double kUserScale = 4;
/// Added to a logit to take it out of a softmax.
constexpr double kNever = -1e4;
constexpr int64_t kTowerRows = 512;

int64_t described_items(const Design& design) { return std::min(kDescribedItems, design.history); }

/// The input that has the keys of another's items.
std::string keys_input(const std::string& items) { return items + "_key"; }

class TowerBuilder {
 public:
  explicit TowerBuilder(const Design& design)
      : design_(design),
        dim_(design.dim),
        history_(ids(kHistory, {kBatch, design.history})),
        history_vectors_(looked_up(keys(kHistory, history_.shape()))) {}

  Graph build() const {
    const Value user = user_tower(nn::Mode::Evaluate);
    graph_.set_output(kUserVector, concat({user, zeros(graph_, {DType::Float32, {kBatch, 1}}) + 1}, 1));
    const Candidates items = candidates(kItem, nn::Mode::Evaluate);
    graph_.set_output(kItemVector, concat({items.vectors, expand_dims(items.log_popularity, 1)}, 1));
    graph_.set_output(kLoss, loss());
    return graph_;
  }

 private:
  struct Candidates {
    Value rows;
    Value vectors;
    Value log_popularity;
    Value rates;
  };

  /// The items' numbers from 1, so that 0 stands for none.
  Value ids(const std::string& input, const Shape& shape) const {
    return cast(graph_.input(input, shape, DType::Int32), DType::Int64) + 1;
  }

  Value keys(const std::string& input, const Shape& shape) const {
    return graph_.input(keys_input(input), shape, DType::Int64);
  }

  Value looked_up(const Value& keys) const { return keyed::embedding("items", keys, dim_, init::Normal{0.02}); }

  /// In training, 0 for this share of the elements, and otherwise 1.
  Value kept(const std::string& name, const Shape& shape, double share, nn::Mode mode) const {
    if (mode == nn::Mode::Evaluate || share == 0) return graph_.scalar(1);
    return cast(nn::uniform(name, graph_, shape) >= share, DType::Float32);
  }

  Candidates candidates(const std::string& name, nn::Mode mode) const {
    const Value rows = ids(name, {kBatch});
    // That one item follows another does not mean the reverse, so an item has a further vector as a candidate.
    const Value own_keys = keys(name, {kBatch});
    Value vectors = looked_up(own_keys) + keyed::embedding("candidates", own_keys, dim_, init::Fill{0});
    if (const SideColumns& side = design_.item_side; !side.empty()) {
      // Now and then an item stands on its side columns alone, as a new one must.
      vectors = (vectors * kept(name + "_id", {kBatch, 1}, 0.1, mode)) +
                side.embed("item_side", graph_.input(name + "_side", {kBatch, side.width()}), dim_);
    }
    return {rows, vectors, graph_.input(name + "_log_popularity", {kBatch}), graph_.input(name + "_rate", {kBatch})};
  }

  /// [heads, history]. The first head begins with an eye on the last few items, and each other looks further back.
  Value recency() const {
    std::vector<float> decays;
    for (int64_t head = 0; head < kHeads; ++head) {
      const auto steepness = static_cast<float>(kHeads - 1 - head) / 2;
      for (int64_t age = 0; age < design_.history; ++age)
        decays.push_back(-steepness * std::log1p(static_cast<float>(age)));
    }
    const Extents shape = {kHeads, design_.history};
    return graph_.constant(Tensor::of(shape, decays)) + graph_.variable({"recency", shape, init::Fill{0}}) * 3;
  }

  /// From the latest few items, and from means of them all. Each goes to the result both directly and by a hidden
  /// layer.
  Value user_tower(nn::Mode mode) const {
    const int64_t length = design_.history;
    Value items = history_vectors_;
    if (const SideColumns& side = design_.item_side; !side.empty()) {
      const int64_t count = described_items(design_);
      const Value described = side.embed("item_side", graph_.input(kRecentSide, {kBatch, count, side.width()}), dim_);
      items = items + pad(described, 1, 0, length - count);
    }
    const Value present = cast(history_ > 0, DType::Float32);
    const int64_t few = std::min(kLatestItems, length);
    Value latest = slice(items, 1, 0, few) * expand_dims(slice(present, 1, 0, few) * kUserScale, 2);
    latest = nn::dropout("latest_dropout", latest, design_.dropout, mode);

    const Value heeded = expand_dims(present * kept("history_dropout", {kBatch, length}, design_.dropout, mode), 1);
    const Value pooled = matmul(nn::softmax(recency() + ((1 - heeded) * kNever)) * (heeded * kUserScale), items);
    std::vector<Value> parts = {latest, nn::dropout("pooled_dropout", pooled, design_.dropout, mode)};
    if (const SideColumns& side = design_.user_side; !side.empty()) {
      const Value described = side.embed("user_side", graph_.input(kUserSide, {kBatch, side.width()}), dim_);
      parts.push_back(expand_dims(described * (kept("user_side_dropout", {kBatch, 1}, 0.1, mode) * kUserScale), 1));
    }
    const Value all = concat(parts, 1);
    const int64_t count = *all.shape()[1].fixed();
    const Value direct = sum(all * graph_.variable({"gates", {count, dim_}, init::Fill{0.3}}), {1});
    const Value hidden = relu(nn::linear("hidden", reshape(all, {kBatch, count * dim_}), 2 * dim_));
    return direct + nn::linear("out", nn::dropout("hidden_dropout", hidden, design_.dropout, mode), dim_);
  }

  /// A softmax over all the items that the user has not had, estimated from the batch's own items and as many drawn
  /// evenly. Each of those stands for one over its chance of being there: the logQ correction.
  Value loss() const {
    const Value users = user_tower(nn::Mode::Train);
    const Candidates own = candidates(kItem, nn::Mode::Train);
    const Candidates drawn = candidates(kNegative, nn::Mode::Train);
    const auto both = [&](Value Candidates::* field) { return concat({own.*field, drawn.*field}, 0); };
    const Value rows = both(&Candidates::rows);

    // A small hash table gives an item's position among the candidates. Copies, and the few that collide, have none.
    const int64_t buckets = std::min<int64_t>(design_.items + 1, 1 << 18);
    const auto bucket_of = [&](const Value& some) {
      return buckets > design_.items ? some : some - (quotient(some, buckets) * buckets);
    };
    const Value positions = iota(graph_, rows.shape()[0]);
    const Value table = scatter_set(zeros(graph_, {DType::Int64, {buckets}}), bucket_of(rows), positions);
    Value biases = both(&Candidates::log_popularity) +
                   where(equal(take(table, bucket_of(rows)), positions), 0, graph_.scalar(kNever));
    if (design_.corrects_sampling) {
      const Value expected = both(&Candidates::rates) * extent(graph_, kBatch);
      biases = biases - log(where(expected < 1e-3, expected, 1 - exp(-expected)));
    }
    const Value had = concat({history_, expand_dims(own.rows, 1)}, 1);
    const Value found = take(table, bucket_of(had));
    const Value others = scatter_add(matmul(users, swap_axes(both(&Candidates::vectors), 0, 1)) + biases, found,
                                     cast(equal(take(rows, found), had), DType::Float32) * kNever, 1, 1);
    const Value right = sum(users * own.vectors, {1}) + own.log_popularity;
    return mean(nn::softplus(log_sum_exp(others, {1}) - right));
  }

  const Design& design_;
  int64_t dim_;
  Graph graph_;
  Value history_;
  Value history_vectors_;
};

/// The values at those positions.
Tensor picked(const std::vector<float>& values, const Tensor& positions) {
  Tensor some(DType::Float32, positions.shape());
  std::ranges::transform(positions.values<int32_t>(), some.values<float>().begin(),
                         [&](int32_t i) { return values[i]; });
  return some;
}

/// Of `count` rows, from the inputs of a few at a time.
Tensor vectors_in_parts(int64_t count, int64_t dim, const TowerInputs::Tower& tower,
                        const std::function<TensorMap(Range)>& inputs_of) {
  Tensor all(DType::Float32, {count, dim + 1});
  for (int64_t first = 0; first < count; first += kTowerRows) {
    const Range part{first, std::min(first + kTowerRows, count)};
    const Tensor some = tower(inputs_of(part));
    if (some.shape() != Extents{part.size(), dim + 1}) refuse_damaged("graph");
    std::ranges::copy(some.bytes(), all.slice_rows(first, part.size()).bytes().begin());
  }
  return all;
}

}  // namespace

Graph towers(const Design& design) { return TowerBuilder(design).build(); }

TensorMap user_rows(const Design& design, int64_t count) {
  TensorMap rows = {{kHistory, Tensor(DType::Int32, {count, design.history})}};
  if (!design.user_side.empty()) rows[kUserSide] = Tensor(DType::Float32, {count, design.user_side.width()});
  return rows;
}

void put_user(const Users::User& user, const TensorMap& rows, int64_t row) {
  const std::span<int32_t> history = rows.at(kHistory).slice_rows(row, 1).values<int32_t>();
  const auto latest = user.had.last(std::min(user.had.size(), history.size()));
  std::fill(std::ranges::reverse_copy(latest, history.begin()).out, history.end(), -1);
  if (const auto side = rows.find(kUserSide); side != rows.end()) {
    const std::span<float> values = side->second.slice_rows(row, 1).values<float>();
    std::fill(std::ranges::copy(user.side, values.begin()).out, values.end(), 0);
  }
}

TowerInputs::TowerInputs(const Design& design, const Catalogue& catalogue, bool with_held_out)
    : design_(design),
      catalogue_(catalogue),
      log_popularity_(catalogue.log_popularity(with_held_out)),
      rates_(catalogue.latest().trained) {
  for (int32_t item = 0; item < catalogue.size(); ++item) {
    if (catalogue.has_been_had(item)) negatives_.push_back(item);
  }
  std::ranges::transform(rates_, catalogue.latest().replayed, rates_.begin(), std::plus());
  const double rows = std::accumulate(rates_.begin(), rates_.end(), 0.0);
  for (float& rate : rates_) rate = static_cast<float>((rate / rows) + (1 / static_cast<double>(negatives_.size())));
}

void TowerInputs::complete_history(TensorMap& rows) const {
  const Tensor& history = rows.at(kHistory);
  rows[keys_input(kHistory)] = catalogue_.keys_of(history);
  if (design_.item_side.empty()) return;
  const int64_t count = described_items(design_);
  const Tensor latest(DType::Int32, {history.rows(), count});
  for (int64_t row = 0; row < history.rows(); ++row) {
    std::ranges::copy(history.values<int32_t>().subspan(row * design_.history, count),
                      latest.values<int32_t>().subspan(row * count).begin());
  }
  rows[kRecentSide] = catalogue_.side_of(latest);
}

void TowerInputs::add_item(TensorMap& rows, const std::string& name, const Tensor& items) const {
  rows[name + "_log_popularity"] = picked(log_popularity_, items);
  rows[name + "_rate"] = picked(rates_, items);
  if (!design_.item_side.empty()) rows[name + "_side"] = catalogue_.side_of(items);
  rows[keys_input(name)] = catalogue_.keys_of(items);
  rows[name] = items;
}

TensorMap TowerInputs::for_training(TensorMap rows) const {
  const Tensor negatives = rows.extract(kDraw).mapped().clone();
  for (int32_t& draw : negatives.values<int32_t>()) draw = negatives_[draw % std::ssize(negatives_)];
  add_item(rows, kNegative, negatives);
  add_item(rows, kItem, rows.at(kItem));
  complete_history(rows);
  return rows;
}

Tensor TowerInputs::user_vectors(const Users& users, const Tower& tower) const {
  return vectors_in_parts(users.size(), design_.dim, tower, [&](Range part) {
    TensorMap rows = user_rows(design_, part.size());
    for (int64_t row = 0; row < part.size(); ++row) put_user(users[part.begin + row], rows, row);
    complete_history(rows);
    return rows;
  });
}

Tensor TowerInputs::item_vectors(const Tower& tower) const {
  return vectors_in_parts(catalogue_.size(), design_.dim, tower, [&](Range part) {
    const Tensor items(DType::Int32, {part.size()});
    std::iota(items.values<int32_t>().begin(), items.values<int32_t>().end(), part.begin);
    TensorMap rows;
    add_item(rows, kItem, items);
    return rows;
  });
}

}  // namespace bivy::models::retrieval
