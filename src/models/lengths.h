#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace bivy::models {

/// The inputs of a graph whose rows differ in length. Encoded rows are padded to the greatest length that the model
/// takes, and a batch is trimmed just before it is run: to one of a few lengths, since each needs a plan.
class VaryingLengths {
 public:
  explicit VaryingLengths(const Graph& graph);

  bool empty() const { return dimensions_.empty(); }

  /// A close fit pads less, and takes more plans. It pays where there are many batches of one size.
  enum class Fit : uint8_t { Loose, Close };

  /// The lengths to trim these rows to. Without rows, they are middling ones.
  Bindings to_fit(const TensorMap& rows, Fit fit = Fit::Loose) const;
  TensorMap trimmed(TensorMap rows, const Bindings& lengths) const;
  TensorMap trimmed(const TensorMap& rows) const { return trimmed(rows, to_fit(rows)); }

  /// The numbers of the rows. Those that are equally long keep their order.
  std::vector<int64_t> longest_first(const TensorMap& rows) const;

 private:
  /// Each one's inputs.
  std::map<std::string, std::vector<std::string>> dimensions_;
};

/// Copies of those rows of each tensor.
TensorMap take_rows(const TensorMap& tensors, std::span<const int64_t> rows);
/// Copies each row of `from` to the start of one of the `rows` of `into`, which may be longer.
void put_rows(const Tensor& from, const Tensor& into, std::span<const int64_t> rows);

}  // namespace bivy::models
