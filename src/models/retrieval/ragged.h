#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor_source.h"

// Plain arrays as the tensors of a file.
namespace bivy::models::retrieval {

[[noreturn]] inline void refuse_damaged(std::string_view part) {
  throw InputError("the model's {} is damaged. Copy the whole model again.", part);
}

template <typename T>
Tensor tensor_of(const std::vector<T>& values) {
  return Tensor::of({std::ssize(values)}, values);
}

template <typename T>
std::vector<T> read_array(const TensorSources& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end() || found->second.dtype != dtype_of<T>()) refuse_damaged(name);
  const Tensor whole = found->second.read({0, found->second.rows()});
  return {whole.values<T>().begin(), whole.values<T>().end()};
}

/// Lists of any lengths, end to end.
template <typename T>
class Ragged {
 public:
  Ragged() = default;
  Ragged(const TensorSources& tensors, const std::string& name)
      : starts_(read_array<int64_t>(tensors, name + ".starts")) {
    const std::vector<int32_t> words = read_array<int32_t>(tensors, name);
    if (starts_.empty() || starts_[0] != 0 || !std::ranges::is_sorted(starts_) ||
        starts_.back() > std::ssize(words) * kPerWord) {
      refuse_damaged(name);
    }
    values_.resize(starts_.back());
    if (!values_.empty()) std::memcpy(values_.data(), words.data(), values_.size() * sizeof(T));
  }

  void write(TensorMap& tensors, const std::string& name) const {
    const Tensor& words = tensors[name] = Tensor(DType::Int32, {(std::ssize(values_) + kPerWord - 1) / kPerWord});
    std::ranges::copy(std::as_bytes(values()), words.bytes().begin());
    tensors[name + ".starts"] = tensor_of(starts_);
  }

  int64_t size() const { return std::ssize(starts_) - 1; }
  std::span<const T> values() const { return values_; }
  std::span<const T> operator[](int64_t i) const { return values().subspan(starts_[i], starts_[i + 1] - starts_[i]); }
  std::string_view text(int64_t i) const { return {(*this)[i].data(), (*this)[i].size()}; }

  void push_back(std::span<const T> list) {
    values_.insert(values_.end(), list.begin(), list.end());
    starts_.push_back(std::ssize(values_));
  }

 private:
  static constexpr int64_t kPerWord = 4 / sizeof(T);  // they are stored in words of int32

  std::vector<T> values_;
  std::vector<int64_t> starts_ = {0};
};

}  // namespace bivy::models::retrieval
