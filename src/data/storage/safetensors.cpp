#include "data/storage/safetensors.h"

#include <arrow/io/interfaces.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/json.h"
#include "base/nesting.h"
#include "base/text.h"
#include "data/storage/arrow_status.h"
#include "data/storage/mapped_file.h"
#include "data/storage/storage.h"

// The format: the header's length in 8 bytes, a JSON header, then the tensors' bytes with no gaps between them.
namespace bivy::data {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kLargestHeader = 100'000'000;  // the format's own limit
constexpr std::string_view kMetadata = "__metadata__";

struct TypeName {
  DType dtype;
  std::string_view name;
};

// In the order in which they are written. The widest comes first, which keeps every tensor aligned.
constexpr auto kTypes = std::to_array<TypeName>(
    {{DType::Int64, "I64"}, {DType::Float32, "F32"}, {DType::Int32, "I32"}, {DType::Bool, "BOOL"}});

struct Entry {
  std::string name;
  DType dtype = DType::Float32;
  Extents shape;
  int64_t begin = 0;
  int64_t end = 0;
};

template <typename Visit>
void for_each_part(const TensorSource& source, const Visit& visit) {
  for (const Range rows : source.parts({0, source.rows()})) {
    const Tensor part = source.read(rows);
    visit(std::string_view(reinterpret_cast<const char*>(part.bytes().data()), part.bytes().size()));
  }
}

// Each tensor's hash is the seed of the next.
std::string checksum_of(const TensorSources& tensors) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  uint64_t hash = 0;
  for (const auto& [name, tensor] : tensors) {
    BIVY_CHECK(XXH3_64bits_reset_withSeed(state.get(), hash) == XXH_OK);
    for_each_part(tensor, [&](std::string_view bytes) { XXH3_64bits_update(state.get(), bytes.data(), bytes.size()); });
    hash = XXH3_64bits_digest(state.get());
  }
  return fmt::format("{:016x}", hash);
}

/// The whole numbers in `description[key]`, none of them negative.
Extents sizes_in(const Json& description, const char* key, std::string_view name) {
  const auto is_size = [](const Json& item) { return item.is_number_unsigned() && item.get<int64_t>() >= 0; };
  const auto list = description.find(key);
  if (list == description.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    throw InputError("tensor {} has no proper {}.", quote(name), key);
  }
  return list->get<Extents>();
}

DType dtype_in(const Json& description, std::string_view name) {
  const auto given = description.find("dtype");
  if (given == description.end() || !given->is_string()) throw InputError("tensor {} has no dtype.", quote(name));
  const auto& spelling = given->get_ref<const std::string&>();
  for (const TypeName& type : kTypes) {
    if (type.name == spelling) return type.dtype;
  }
  throw InputError("tensor {} is of type {}, not F32, I32, I64 or BOOL.", quote(name), quote(spelling));
}

Entry read_entry(const std::string& name, const Json& description) {
  const DType dtype = dtype_in(description, name);
  const Extents shape = sizes_in(description, "shape", name);
  const Extents offsets = sizes_in(description, "data_offsets", name);
  if (offsets.size() != 2 || offsets[1] - offsets[0] != element_count(shape) * static_cast<int64_t>(size_of(dtype))) {
    throw InputError("the data_offsets of tensor {} do not fit its shape.", quote(name));
  }
  return {name, dtype, shape, offsets[0], offsets[1]};
}

/// The header's entries, known to cover `data_size` bytes exactly once.
std::vector<Entry> read_header(const Json& header, int64_t data_size) {
  if (!header.is_object()) throw InputError("its header is not a JSON object.");
  std::vector<Entry> entries;
  for (const auto& [name, description] : header.items()) {
    if (name != kMetadata) entries.push_back(read_entry(name, description));
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) throw InputError("tensor {} overlaps another, or follows a gap.", quote(entry.name));
    covered = entry.end;
  }
  if (covered != data_size) throw InputError("it has {} bytes of values, and should have {}.", data_size, covered);
  return entries;
}

/// Fills its second argument from an offset.
using ReadAt = std::function<void(int64_t, std::span<std::byte>)>;

template <typename Work>
auto blaming(std::string_view path, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError("cannot read {} as safetensors: {} Copy or write the file again.", path, error.what());
  }
}

/// A file whose header has been read.
class Opened {
 public:
  Opened(uint64_t size, ReadAt read) : read_(std::move(read)) {
    uint64_t header_size = 0;
    if (size < kLengthBytes) throw InputError("it is too short to hold a header.");
    read_(0, std::as_writable_bytes(std::span(&header_size, 1)));
    if (header_size > std::min<uint64_t>(size - kLengthBytes, kLargestHeader)) {
      throw InputError("its header claims to be {} bytes long.", header_size);
    }
    std::string text(header_size, ' ');
    read_(kLengthBytes, std::as_writable_bytes(std::span(text)));
    check_json_nesting(text);
    header_ = Json::parse(text, nullptr, false);
    start_ = kLengthBytes + header_size;
    entries_ = read_header(header_, size - start_);
  }

  const std::vector<Entry>& entries() const { return entries_; }

  /// The part of a tensor that has this shape and begins `offset` bytes into it.
  Tensor read(const Entry& entry, const Extents& shape, int64_t offset) const {
    Tensor tensor(entry.dtype, shape, allocate_aligned(element_count(shape) * size_of(entry.dtype)));
    read_(start_ + entry.begin + offset, tensor.bytes());
    if (entry.dtype == DType::Bool &&
        std::ranges::any_of(tensor.bytes(), [](std::byte b) { return b > std::byte{1}; })) {
      throw InputError("tensor {} holds a BOOL that is neither 0 nor 1.", quote(entry.name));
    }
    return tensor;
  }

  // Straight into the tensors, so that a model never needs twice its size.
  TensorMap read_all() const {
    TensorMap tensors;
    for (const Entry& entry : entries_) tensors.emplace(entry.name, read(entry, entry.shape, 0));
    if (!matches(sources_of(tensors))) mismatch();
    return tensors;
  }

  /// `file` is the one that this reads. Another program may have left a tensor unaligned, and that one is copied.
  Tensor view(const Entry& entry, const MappedFile& file) const {
    const int64_t offset = start_ + entry.begin;
    if (offset % size_of(entry.dtype) != 0 || entry.dtype == DType::Bool) return read(entry, entry.shape, 0);
    return {entry.dtype, entry.shape, {file.bytes, file.bytes.get() + offset}};
  }

  Metadata metadata() const {
    Metadata texts;
    const auto found = header_.find(kMetadata);
    if (found == header_.end()) return texts;
    for (const auto& [key, value] : found->items()) {
      if (value.is_string()) texts[key] = value;
    }
    return texts;
  }

  // Files that other programs wrote have no checksum.
  bool matches(const TensorSources& tensors) const {
    const auto metadata = header_.find(kMetadata);
    return metadata == header_.end() || !metadata->contains(kValuesChecksum) ||
           metadata->at(kValuesChecksum) == checksum_of(tensors);
  }

  [[noreturn]] static void mismatch() {
    throw InputError("its values do not match the checksum {} in its metadata.", kValuesChecksum);
  }

 private:
  ReadAt read_;
  Json header_;
  int64_t start_ = 0;
  std::vector<Entry> entries_;
};

Opened open_path(std::string_view path) {
  const auto file = open_file(path);
  const int64_t size = check(file->GetSize(), "read", path);
  const ReadAt read = [file, name = std::string(path)](int64_t at, std::span<std::byte> into) {
    if (check(file->ReadAt(at, std::ssize(into), into.data()), "read", name) != std::ssize(into)) {
      throw InputError("it was cut short while it was being read.");
    }
  };
  return blaming(path, [&] { return Opened(size, read); });
}

Opened open_bytes(std::string_view bytes) {
  return {bytes.size(), [bytes](int64_t at, std::span<std::byte> into) {
            std::ranges::copy(std::as_bytes(std::span(bytes)).subspan(at, into.size()), into.begin());
          }};
}

/// Gives the checksum.
std::string emit(const TensorSources& tensors, Metadata metadata, const std::function<void(std::string_view)>& sink) {
  BIVY_CHECK(!tensors.contains(kMetadata));
  metadata[kValuesChecksum] = checksum_of(tensors);
  std::string header = fmt::format(R"({{"{}":{})", kMetadata, Json(metadata).dump());
  std::vector<const TensorSource*> in_order;
  size_t offset = 0;
  for (const TypeName& type : kTypes) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.dtype != type.dtype) continue;
      const size_t size = tensor.bytes();
      header += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", Json(name).dump(), type.name,
                            Json(tensor.shape).dump(), offset, offset + size);
      in_order.push_back(&tensor);
      offset += size;
    }
  }
  header += '}';
  while (header.size() % kLengthBytes != 0) header += ' ';

  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{header.size()});
  sink({length.data(), length.size()});
  sink(header);
  for (const TensorSource* tensor : in_order) for_each_part(*tensor, sink);
  return metadata[kValuesChecksum];
}

}  // namespace

void emit_safetensors(const TensorMap& tensors, const std::function<void(std::string_view)>& sink) {
  emit(sources_of(tensors), {}, sink);
}

TensorMap parse_safetensors(std::string_view bytes, std::string_view path) {
  return blaming(path, [&] { return open_bytes(bytes).read_all(); });
}

TensorMap view_safetensors(const MappedFile& file, std::string_view path) {
  return blaming(path, [&] {
    const Opened opened = open_bytes(file.text());
    TensorMap tensors;
    for (const Entry& entry : opened.entries()) tensors.emplace(entry.name, opened.view(entry, file));
    return tensors;
  });
}

void write_safetensors(std::string_view path, const TensorMap& tensors) {
  write_safetensors(path, sources_of(tensors));
}

std::string write_safetensors(std::string_view path, const TensorSources& tensors, const Metadata& metadata) {
  NewFile file(path);
  std::string checksum = emit(tensors, metadata, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
  return checksum;
}

TensorMap read_safetensors(std::string_view path) {
  const Opened file = open_path(path);
  return blaming(path, [&] { return file.read_all(); });
}

TensorSources open_safetensors(std::string_view path, bool verify, Metadata* metadata) {
  const auto file = std::make_shared<const Opened>(open_path(path));
  TensorSources tensors;
  for (const Entry& entry : file->entries()) {
    const TensorSource whole(entry.dtype, entry.shape, {});
    const auto read = [file, &entry, whole, name = std::string(path)](Range rows) {
      BIVY_CHECK(rows.begin >= 0 && rows.size() >= 0 && rows.end <= whole.rows());
      const int64_t offset = whole.bytes() / std::max<int64_t>(whole.rows(), 1) * rows.begin;
      return blaming(name, [&] { return file->read(entry, whole.shape_of_rows(rows.size()), offset); });
    };
    tensors.try_emplace(entry.name, entry.dtype, entry.shape, read);
  }
  if (verify && !file->matches(tensors)) blaming(path, Opened::mismatch);
  if (metadata != nullptr) *metadata = file->metadata();
  return tensors;
}

}  // namespace bivy::data
