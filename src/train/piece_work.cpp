#include "train/piece_work.h"

#include <fmt/format.h>

#include "features/profile.h"
#include "models/model.h"
#include "train/job/choices.h"

namespace bivy::train {

PieceWork::PieceWork(const Job& job, const UseTable& use, data::Table table, std::string cache)
    : use_(use), table_(std::move(table)), settings_(column_settings(job)), cache_(std::move(cache)) {
  if (!use.model.empty()) encoder_.emplace(models::model_from_string(use.model, "the job's model").preprocessing);
  if (use.holdout > 0) holdout_.emplace(*job.integer("seed"), use.first_rows.back(), use.holdout);
}

PieceResult PieceWork::read(size_t piece, const std::function<void()>& check_in) const {
  return encoder_ ? encode(piece, check_in) : profile(piece, check_in);
}

PieceResult PieceWork::profile(size_t piece, const std::function<void()>& check_in) const {
  features::Profile profile(use_.columns_to_profile, settings_, use_.known_categories);
  table_.each_chunk(piece, use_.columns_to_profile, [&](const data::Chunk& chunk) {
    profile.add(chunk);
    check_in();
  });
  return {.rows = profile.rows(), .findings = profile.to_bytes()};
}

PieceResult PieceWork::encode(size_t piece, const std::function<void()>& check_in) const {
  data::CacheWriter kept(cache_, fmt::format("{}-{}.arrows", use_.name, piece));
  data::CacheWriter held_out(cache_, fmt::format("{}-{}-held-out.arrows", use_.name, piece));
  const std::vector<std::string> columns = encoder_->preprocessing().columns(table_.columns(), true);
  PieceResult result;
  features::Encoder::Skip skip;
  if (settings_.skips_bad_rows) {
    skip = [&](const std::string& fault) {
      result.irregularities.bad_rows.push_back(fault);
      ++result.rows;
    };
  }
  const features::Encoder::Take add = [&](const data::Chunk& chunk, const TensorMap& rows) {
    if (holdout_) {
      const int64_t first_row = use_.first_rows[piece] + result.rows;
      if (first_row + chunk.rows() > use_.first_rows[piece + 1]) {
        throw InputError("{} has changed since the job opened it. Start again once it is fully written.", chunk.file);
      }
      const data::Holdout::Split split = holdout_->split(rows, first_row);
      kept.append(split.train);
      held_out.append(split.valid);
    } else {
      kept.append(rows);
    }
    result.rows += chunk.rows();
    check_in();
  };
  const data::Irregularities seen = table_.each_chunk(
      piece, columns, [&](const data::Chunk& chunk) { encoder_->encode_in_runs(chunk, true, add, skip); });
  result.irregularities += seen;
  result.kept = kept.finish();
  result.held_out = held_out.finish();
  return result;
}

}  // namespace bivy::train
