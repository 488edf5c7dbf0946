#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace bivy {

/// The name of the dimension that counts a step's rows. Workers divide it among themselves.
inline constexpr const char* kBatch = "batch";
inline constexpr size_t kMostAxes = 16;

/// The length of an axis: a number, or a polynomial in named dimensions, such as 26*batch or batch*length + 1.
class Dim {
 public:
  /// Maps each product of names (sorted; empty for the constant term) to its non-zero coefficient.
  using Terms = std::map<std::vector<std::string>, int64_t>;

  template <std::integral Integer>
  Dim(Integer length) : Dim(Terms{{{}, static_cast<int64_t>(length)}}) {}
  Dim(const char* name) : Dim(std::string(name)) {}
  Dim(const std::string& name) : Dim(Terms{{{name}, 1}}) {}
  explicit Dim(const Terms& terms);

  const Terms& terms() const { return terms_; }
  /// The length, when no name is involved.
  std::optional<int64_t> fixed() const;
  /// The name, when that is all there is.
  std::optional<std::string> name() const;
  bool mentions(std::string_view name) const;

  /// With the given names replaced. Other names stay.
  Dim substitute(const std::map<std::string, Dim, std::less<>>& values) const;
  /// The exact quotient, when `divisor` is this or a single term that divides it.
  std::optional<Dim> divided_by(const Dim& divisor) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + (b * -1); }
  friend bool operator==(const Dim& a, const Dim& b) = default;

 private:
  Terms terms_;
};

using Shape = std::vector<Dim>;
using Bindings = std::map<std::string, Dim, std::less<>>;

Shape shape_of(const Extents& extents);
/// The extents of a shape, when it names no dimension.
std::optional<Extents> fixed_extents(const Shape& shape);
Shape substitute(const Shape& shape, const Bindings& values);
/// The product of the axes from `first` up to, and not including, `last`.
Dim product(const Shape& shape, size_t first = 0, size_t last = SIZE_MAX);

std::string to_string(const Dim& dim);
std::string to_string(const Shape& shape);

}  // namespace bivy
