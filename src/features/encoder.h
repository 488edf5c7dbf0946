#pragma once

#include <functional>
#include <memory>

#include "base/tensor.h"
#include "features/mismatch.h"
#include "features/preprocessing.h"

namespace bivy::data {
struct Chunk;
}

namespace bivy::features {

/// Turns rows into tensors. Making one builds the lookup tables, so keep it; copies share them.
class Encoder {
 public:
  explicit Encoder(Preprocessing preprocessing);

  const Preprocessing& preprocessing() const;

  /// Safe to call from many threads. Columns are found by name, and a bad cell is an InputError that names its place.
  /// Preprocessing::layout says what each position holds, and a tensor of width 0 is left out.
  ///   "values"  Float32 [rows, V]  always finite
  ///   "bins"    Float32 [rows, P]  continuous positions among quantile edges
  ///   "ids"     Int32   [rows, C]  each slot counts from 0
  ///   "bag0"... Int32   [rows, L]  one for each bag
  /// Each of the `raw` columns is a tensor too, under the name of its input. Rows that differ in length are padded to
  /// the greatest, and their lengths_tensor goes with them.
  /// And when `with_label`:
  ///   "label"   Int32 [rows], the index of the class; or Float32 [rows], standardised. See also of_label
  ///   "weight"  Float32 [rows], if the model was fitted with weights; all ones when the chunk lacks their column
  ///   "group"   Int64 [rows], if the model ranks rows within groups
  /// What it meets is added to `counts`, if that is given and no cell is bad.
  TensorMap encode(const data::Chunk& chunk, bool with_label, ColumnCounts* counts = nullptr) const;

  /// Takes a bad row's place and fault.
  using Skip = std::function<void(const std::string&)>;
  using Take = std::function<void(const data::Chunk&, const TensorMap&)>;
  /// The same in bounded memory, since a short cell can stand for a wide row: `take` gets each run of rows in order.
  /// With a `skip`, a bad row goes there in its turn, and is no error.
  void encode_in_runs(const data::Chunk& chunk, bool with_label, const Take& take, const Skip& skip,
                      ColumnCounts* counts = nullptr) const;

  /// Made-up rows, without labels. Each column is spread as it was in training, and is independent of the others.
  TensorMap typical_rows(int64_t count) const;

  /// How many numbers a row becomes.
  int64_t width() const;

 private:
  struct Tables;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace bivy::features
