#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "features/encoder.h"
#include "features/profile.h"
#include "graph/graph.h"
#include "models/retrieval/ids.h"

namespace bivy::models::retrieval {

/// The columns that describe a user or an item. Those of one become a row of floats: a 1, then the encoded values, the
/// ids and each bag. One that is not described has all zeros.
class SideColumns {
 public:
  /// None.
  SideColumns() = default;
  explicit SideColumns(features::Preprocessing preprocessing);
  /// `note` hears of each column that is left out.
  static SideColumns fit(const features::Profile& profile, const features::Settings& settings,
                         const std::function<void(std::string_view)>& note);

  static SideColumns from_json(const Json& json);
  Json to_json() const;

  bool empty() const { return !encoder_; }
  std::vector<std::string> names() const;
  int64_t width() const { return width_; }

  /// Calls `take(id, row)` for each of the chunk's rows. A column that it lacks is missing in all.
  void encode(const data::Chunk& chunk, IdColumn& ids, const Skip& skip,
              const std::function<void(std::string_view, std::span<const float>)>& take) const;
  /// The same without ids, as [rows, width].
  Tensor encode(const data::Chunk& chunk) const;

  /// From [..., width] to [..., dim]. The variables are named after `name`.
  Value embed(const std::string& name, const Value& rows, int64_t dim) const;

 private:
  data::Chunk with_all_columns(data::Chunk chunk) const;
  Tensor flattened(const TensorMap& encoded, int64_t rows) const;

  std::optional<features::Encoder> encoder_;
  features::Layout layout_;
  int64_t width_ = 0;
};

}  // namespace bivy::models::retrieval
