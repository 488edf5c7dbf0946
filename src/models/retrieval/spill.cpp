#include "models/retrieval/spill.h"

#include <fmt/format.h>

#include <array>
#include <cstring>
#include <utility>

#include "data/storage/safetensors.h"
#include "data/storage/storage.h"
#include "models/retrieval/ids.h"
#include "models/retrieval/ragged.h"

namespace bivy::models::retrieval {
namespace {

constexpr int64_t kSpillBytes = int64_t{32} << 20;

/// What a record begins with: the sizes of its id and its contents. It is padded to whole words.
using RecordSizes = std::array<uint32_t, 2>;
constexpr size_t kWord = sizeof(int32_t);

size_t padded_size(const RecordSizes& sizes) {
  return (sizeof sizes + sizes[0] + sizes[1] + kWord - 1) / kWord * kWord;
}

}  // namespace

SpillWriter::SpillWriter(std::string folder, std::string name)
    : folder_(std::move(folder)), name_(std::move(name)), slots_(kSlots) {}

void SpillWriter::add(std::string_view id, std::string_view contents) {
  std::string& slot = slots_[slot_of(id)];
  const RecordSizes sizes = {static_cast<uint32_t>(id.size()), static_cast<uint32_t>(contents.size())};
  const size_t end = slot.size() + padded_size(sizes);
  slot.append(reinterpret_cast<const char*>(sizes.data()), sizeof sizes).append(id).append(contents).resize(end);
  bytes_ += static_cast<int64_t>(padded_size(sizes));
  if (bytes_ >= kSpillBytes) write_file();
}

void SpillWriter::write_file() {
  const Tensor words(DType::Int32, {std::exchange(bytes_, 0) / int64_t{kWord}});
  std::vector<int64_t> starts = {0};
  for (std::string& slot : slots_) {
    std::ranges::copy(std::as_bytes(std::span(slot)), words.bytes().subspan(starts.back() * kWord).begin());
    starts.push_back(starts.back() + static_cast<int64_t>(slot.size() / kWord));
    std::string().swap(slot);
  }
  files_.push_back(fmt::format("{}-{}", name_, files_.size()));
  data::write_safetensors(data::join_path(folder_, files_.back()),
                          TensorMap{{"starts", tensor_of(starts)}, {"words", words}});
}

std::vector<std::string> SpillWriter::finish() {
  if (bytes_ > 0) write_file();
  return std::move(files_);
}

void read_spills(std::string_view folder, std::span<const std::string> files, Range slots,
                 const std::function<void(std::string_view, std::string_view)>& visit) {
  for (const std::string& name : files) {
    const TensorSources file = data::open_safetensors(data::join_path(folder, name), /*verify=*/false);
    const Tensor starts = file.at("starts").read({slots.begin, slots.end + 1});
    const Tensor words = file.at("words").read({starts.values<int64_t>().front(), starts.values<int64_t>().back()});
    std::string_view rest(reinterpret_cast<const char*>(words.bytes().data()), words.bytes().size());
    while (!rest.empty()) {
      RecordSizes sizes{};
      rest.copy(reinterpret_cast<char*>(sizes.data()), sizeof sizes);
      BIVY_CHECK(padded_size(sizes) <= rest.size());
      visit(rest.substr(sizeof sizes, sizes[0]), rest.substr(sizeof sizes + sizes[0], sizes[1]));
      rest.remove_prefix(padded_size(sizes));
    }
  }
}

}  // namespace bivy::models::retrieval
