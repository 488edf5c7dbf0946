#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/tensor.h"

namespace bivy::xla {

/// A value in StableHLO.
struct Ssa {
  /// Such as "f32" or "i1".
  std::string element;
  Extents shape;
  std::string name;

  std::string type() const;
  Ssa of(std::string other) const { return {std::move(other), shape}; }
  int64_t size() const { return element_count(shape); }
};
using Ssas = std::vector<Ssa>;

std::string element_of(DType dtype);
/// Such as `name = array<i64: 1, 2>`.
std::string array_attribute(std::string_view name, const Extents& values);
/// first, first + 1, ... below `last`.
Extents axes_from(int64_t first, int64_t last);

/// Writes ops in MLIR's generic form, which changes the least from version to version.
class Writer {
 public:
  using Body = std::function<Ssas(const Ssas& arguments)>;

  Ssa named(Ssa type);
  /// What has been written since the last call.
  std::string take_text() { return std::exchange(text_, {}); }
  /// The ops that `body` writes, as a region.
  std::string region(Ssas arguments, const Body& body);

  /// `op` is of StableHLO, unless it names a dialect.
  Ssas several(std::string_view op, const Ssas& operands, Ssas results, std::string_view attributes = "",
               std::string_view regions = "");
  Ssa one(std::string_view op, const Ssas& operands, Ssa result, std::string_view attributes = "",
          std::string_view regions = "");
  /// An op whose result is like its last operand.
  Ssa map(std::string_view op, const Ssas& operands) { return one(op, operands, operands.back()); }

  Ssa constant(const Tensor& tensor);
  /// `literal` is as MLIR writes one element.
  Ssa filled(const Ssa& like, std::string_view literal);
  Ssa filled(const Ssa& like, int64_t number);
  /// The least value of its type.
  Ssa lowest(const Ssa& like);
  Ssa iota(const Ssa& like, int64_t axis);

  Ssa convert(const Ssa& x, const std::string& element);
  Ssa reshape(const Ssa& x, const Extents& shape);
  /// Of a scalar, or of a tensor of the same rank.
  Ssa broadcast(const Ssa& x, const Extents& shape);
  Ssa transpose(const Ssa& x, const Extents& order);
  Ssa reverse(const Ssa& x, const Extents& axes);
  /// `direction` is such as "LT". A scalar `b` is broadcast.
  Ssa compare(const Ssa& a, std::string_view direction, const Ssa& b);
  /// A scalar stands for a tensor like `yes`.
  Ssa select(const Ssa& condition, const Ssa& yes, const Ssa& no);
  /// Takes these axes away. `op` is "add" or "maximum".
  Ssa reduce(std::string_view op, const Ssa& x, const Extents& axes);
  /// A region that applies `op` to two scalars, or without one gives the second.
  std::string combiner(std::string_view op, const std::string& element);

 private:
  std::string text_;
  int64_t count_ = 0;
};

}  // namespace bivy::xla
