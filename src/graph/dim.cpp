#include "graph/dim.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <ranges>

namespace bivy {
namespace {

void add_term(Dim::Terms& terms, std::vector<std::string> names, int64_t a, int64_t b) {
  std::ranges::sort(names);
  int64_t& coefficient = terms[names];
  if (__builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(coefficient, a, &coefficient)) {
    throw InputError("a dimension is too large to count in 64 bits.");
  }
  if (coefficient == 0) terms.erase(names);
}

}  // namespace

Dim::Dim(const Terms& terms) {
  for (const auto& [names, coefficient] : terms) add_term(terms_, names, coefficient, 1);
}

std::optional<int64_t> Dim::fixed() const {
  if (terms_.empty()) return 0;
  // The constant term sorts first, so it is alone if it is also last.
  const auto& [names, coefficient] = *terms_.rbegin();
  return names.empty() ? std::optional(coefficient) : std::nullopt;
}

std::optional<std::string> Dim::name() const {
  if (terms_.size() != 1) return std::nullopt;
  const auto& [names, coefficient] = *terms_.begin();
  return names.size() == 1 && coefficient == 1 ? std::optional(names[0]) : std::nullopt;
}

bool Dim::mentions(std::string_view name) const {
  return std::ranges::any_of(terms_, [&](const auto& term) { return std::ranges::count(term.first, name) > 0; });
}

Dim Dim::substitute(const Bindings& values) const {
  if (fixed()) return *this;
  Dim sum = 0;
  for (const auto& [names, coefficient] : terms_) {
    Dim term = coefficient;
    for (const std::string& name : names) {
      const auto value = values.find(name);
      term = term * (value == values.end() ? Dim(name) : value->second);
    }
    sum = sum + term;
  }
  return sum;
}

std::optional<Dim> Dim::divided_by(const Dim& divisor) const {
  if (divisor.terms_.size() > 1 && *this == divisor) return 1;
  if (divisor.terms_.size() != 1) return std::nullopt;
  const auto& [divisor_names, divisor_coefficient] = *divisor.terms_.begin();
  if (divisor_coefficient < 0) return std::nullopt;
  Terms quotient;
  for (const auto& [names, coefficient] : terms_) {
    if (coefficient % divisor_coefficient != 0 || !std::ranges::includes(names, divisor_names)) return std::nullopt;
    std::vector<std::string> rest;
    std::ranges::set_difference(names, divisor_names, std::back_inserter(rest));
    quotient[rest] = coefficient / divisor_coefficient;
  }
  return Dim(quotient);
}

Dim operator+(const Dim& a, const Dim& b) {
  Dim sum = a;
  for (const auto& [names, coefficient] : b.terms_) add_term(sum.terms_, names, coefficient, 1);
  return sum;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.fixed() == 1) return b;
  if (b.fixed() == 1) return a;
  Dim result = 0;
  for (const auto& [a_names, a_coefficient] : a.terms_) {
    for (const auto& [b_names, b_coefficient] : b.terms_) {
      std::vector<std::string> names = a_names;
      names.insert(names.end(), b_names.begin(), b_names.end());
      add_term(result.terms_, std::move(names), a_coefficient, b_coefficient);
    }
  }
  return result;
}

Shape shape_of(const Extents& extents) { return {extents.begin(), extents.end()}; }

std::optional<Extents> fixed_extents(const Shape& shape) {
  Extents extents;
  for (const Dim& dim : shape) {
    const std::optional<int64_t> length = dim.fixed();
    if (!length) return std::nullopt;
    extents.push_back(*length);
  }
  return extents;
}

Shape substitute(const Shape& shape, const Bindings& values) {
  Shape result;
  for (const Dim& dim : shape) result.push_back(dim.substitute(values));
  return result;
}

Dim product(const Shape& shape, size_t first, size_t last) {
  Dim result = 1;
  for (size_t axis = first; axis < std::min(last, shape.size()); ++axis) result = result * shape[axis];
  return result;
}

std::string to_string(const Dim& dim) {
  std::vector<std::string> terms;
  for (const auto& [names, coefficient] : std::views::reverse(dim.terms())) {
    std::vector<std::string> factors = names;
    if (coefficient != 1 || names.empty()) factors.insert(factors.begin(), std::to_string(coefficient));
    terms.push_back(fmt::to_string(fmt::join(factors, "*")));
  }
  return terms.empty() ? "0" : fmt::to_string(fmt::join(terms, " + "));
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> dims;
  for (const Dim& dim : shape) dims.push_back(to_string(dim));
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

}  // namespace bivy
