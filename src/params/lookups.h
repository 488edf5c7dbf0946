#pragma once

#include <optional>
#include <vector>

#include "exec/function.h"
#include "params/cut.h"
#include "params/slices.h"

namespace bivy::params {

/// The lookups that some outputs of a cut graph need. It turns a batch into distinct ids, the rows of those into feeds,
/// and the feeds' gradients back into rows.
class Lookups {
 public:
  Lookups(const Layout& layout, const Cut& cut, const std::vector<std::string>& outputs, Backend& backend);

  const std::vector<Lookup>& all() const { return lookups_; }

  /// By table. An id that its table lacks is an InputError.
  const TensorMap& find_ids(const TensorMap& batch);

  // These are about the last batch.
  /// The batch, with each lookup's input added. They last until the next call.
  const TensorMap& feeds(const TensorMap& batch, const TensorMap& pulled);
  /// Adds the gradient of one lookup's input to those of its table's distinct rows.
  void add_gradient(size_t lookup, const Tensor& gradient, Slices& sums) const;

 private:
  const Layout& layout_;
  std::vector<Lookup> lookups_;
  TensorMap no_variables_;
  std::optional<exec::Function> ids_of_;
  TensorMap distinct_;
  TensorMap sightings_;
  /// For each lookup, where each of its ids is among the distinct ones.
  std::vector<Tensor> positions_;
  TensorMap feeds_;
};

}  // namespace bivy::params
