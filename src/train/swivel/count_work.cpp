#include "train/swivel/count_work.h"

#include <fmt/ranges.h>

#include "models/swivel/counting.h"

namespace bivy::train {

namespace swivel = models::swivel;

Work count_work(const Job& job, const Count& count, data::Table table, const std::string& cache) {
  const swivel::Source source{static_cast<swivel::Input>(count.input), std::move(table)};
  if (count.phase == Count::Phase::Words) {
    return [source](size_t piece, const auto& check_in) {
      return PieceResult{.findings = swivel::Census(source, piece, check_in).to_bytes()};
    };
  }
  const models::Vocabulary vocabulary = *models::model_from_string(count.model, "the job's model").vocabulary;
  const swivel::Grid grid(vocabulary, *job.integer("model.shard"));
  if (count.phase == Count::Phase::Pairs) {
    const auto counter =
        std::make_shared<swivel::PairCounter>(source, vocabulary, grid, *job.integer("model.window"), cache);
    return [counter](size_t piece, const auto& check_in) {
      return PieceResult{.findings = fmt::to_string(fmt::join(counter->count(piece, check_in), "\n"))};
    };
  }
  return [cache, grid, spills = count.spills](size_t block, const auto& check_in) {
    return PieceResult{.findings = merge_block(cache, grid, static_cast<int64_t>(block), spills, check_in).to_bytes()};
  };
}

}  // namespace bivy::train
