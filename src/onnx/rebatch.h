#pragma once

#include <functional>

#include "onnx/folder.h"

namespace bivy::onnx {

/// Copies a graph that takes a fixed number of rows into one that takes any number, and does to each what the first
/// did. It follows where the rows lie in each tensor, and refuses a node through which one row could affect another,
/// or which treats rows differently. So a copy that succeeds is a proof.
///
/// The copy of a tensor that depends on the rows is [batch] and then one row's part of it, less a leading 1.
class Rebatcher {
 public:
  using Build = std::function<Value(const std::vector<Value>&)>;

  Rebatcher(int64_t rows, Folder& folder) : rows_(rows), folder_(folder) {}

  /// The copy of a value that is fed, from the copies of its operands.
  Value copy(const Value& old, const std::vector<Value>& inputs, const Graph& graph);
  /// Applies `build` to all the rows at once, as one tensor with the axes of `old`. That is the first of `inputs`.
  Value across_rows(const Value& old, std::vector<Value> inputs, const Build& build) const;
  /// The copy of a result, shaped like `old` with the batch in place of its rows.
  Value result(const Value& old, const Value& copy) const;

 private:
  /// Along `axis`, an element's position is (outer * rows + row) * inner + i.
  struct Place {
    size_t axis = 0;
    int64_t inner = 1;

    friend bool operator==(const Place&, const Place&) = default;
  };

  Place place_in(const Value& old) const;
  Place place_after_reshape(const Value& old) const;
  Shape part_of(const Value& old, const Place& place) const;
  Shape part_of(const Value& old) const { return part_of(old, places_.at(old.port().node)); }
  Value shared_part(const Value& old, const Value& copy, const Place& place) const;
  Value apply(const Value& old, const std::vector<Value>& parts) const;
  Value apply_take(const Value& old, const std::vector<Value>& parts) const;
  bool keeps_first_axis(const Value& old) const;
  /// The copy of an operand of `old`, as [batch] and then its part.
  Value lifted(const Value& old, size_t input, const Value& part) const;

  int64_t rows_;
  Folder& folder_;
  /// By node. With one row, the place does not matter.
  std::map<int, Place> places_;
};

}  // namespace bivy::onnx
