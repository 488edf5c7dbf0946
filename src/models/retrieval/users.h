#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/range.h"
#include "models/retrieval/design.h"
#include "models/retrieval/ragged.h"

namespace bivy::models::retrieval {

/// Some users, each with its side columns and the items that it has had.
class Users {
 public:
  struct User {
    std::string_view id;
    /// Each once, and the latest last.
    std::span<const int32_t> had;
    /// Empty stands for zeros.
    std::span<const float> side;
  };

  /// None.
  explicit Users(const Design& design) : side_width_(design.user_side.width()) {}
  Users(const TensorSources& tensors, const Design& design);
  TensorMap to_tensors() const;

  int64_t size() const { return ids_.size(); }
  int64_t pairs() const { return std::ssize(had_.values()); }
  User operator[](int64_t i) const;
  void push_back(const User& user);
  Users slice(Range range) const;
  /// Among those of a shard, which are in the order of id_less.
  std::optional<User> find(std::string_view id) const;

 private:
  explicit Users(int64_t side_width) : side_width_(side_width) {}

  int64_t side_width_;
  Ragged<char> ids_;
  Ragged<int32_t> had_;
  std::vector<float> side_;
};

/// Each item once, where it came last.
std::vector<int32_t> without_repeats(std::span<const int32_t> items);

}  // namespace bivy::models::retrieval
