#include "train/kinds/retrieval/scorer.h"

#include <optional>
#include <utility>

#include "data/storage/safetensors.h"
#include "models/retrieval/examples.h"
#include "models/retrieval/ranks.h"
#include "models/retrieval/towers.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;

class RankScorer final : public Scorer {
 public:
  RankScorer(const models::Model& model, const std::string& cache)
      : design_(retrieval::Design::of(model)),
        cache_(cache),
        catalogue_(retrieval::SnapshotStore(cache).open(design_).catalogue()),
        inputs_(design_, catalogue_, /*with_held_out=*/false),
        cases_(design_) {}

  std::vector<Outputs> outputs() const override { return {{retrieval::kUserVector}, {retrieval::kItemVector}}; }

  void begin(const Compute& compute) override {
    tally_.reset();
    tally_.emplace(inputs_.item_vectors([&](const TensorMap& items) { return compute(1, items).begin()->second; }),
                   catalogue_.latest().trained);
  }

  void add(const TensorMap& rows, const Compute& compute) override {
    retrieval::Users users(design_);
    const std::span<const int32_t> numbers = rows.at(retrieval::kCase).values<int32_t>();
    for (const int32_t shard : rows.at(retrieval::kCaseShard).values<int32_t>()) {
      if (std::exchange(shard_, shard) != shard) {
        cases_ = {data::open_safetensors(retrieval::cases_in(cache_, shard), /*verify=*/true), design_};
      }
      users.push_back(cases_[numbers[users.size()]]);
    }
    const Tensor vectors =
        inputs_.user_vectors(users, [&](const TensorMap& some) { return compute(0, some).begin()->second; });
    tally_->add(users, vectors, rows.at(retrieval::kItem).values<int32_t>());
  }

  std::string part() const override { return tally_->to_bytes(); }
  models::Metrics metrics(const std::vector<std::string>& parts) const override {
    return retrieval::RankTally::metrics(parts);
  }

 private:
  retrieval::Design design_;
  std::string cache_;
  retrieval::Catalogue catalogue_;
  retrieval::TowerInputs inputs_;
  /// Those of the shard that was read last.
  retrieval::Users cases_;
  int32_t shard_ = -1;
  std::optional<retrieval::RankTally> tally_;
};

}  // namespace

std::unique_ptr<Scorer> rank_scorer(const models::Model& model, const std::string& cache) {
  return std::make_unique<RankScorer>(model, cache);
}

}  // namespace bivy::train
