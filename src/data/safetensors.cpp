#include "data/safetensors.h"

#include <arrow/io/interfaces.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/json.h"
#include "base/text.h"
#include "data/arrow_status.h"
#include "data/storage.h"

// The format: the header's length in 8 bytes, a JSON header, then the tensors' bytes with no gaps between them.
namespace bivy::data {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kLargestHeader = 100'000'000;  // the format's own limit
constexpr std::string_view kMetadata = "__metadata__";
constexpr std::string_view kChecksum = "bivy.xxh3";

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

std::string checksum_of(const TensorMap& tensors) {
  uint64_t hash = 0;
  for (const auto& [name, tensor] : tensors) {
    hash = XXH3_64bits_withSeed(tensor.bytes().data(), tensor.bytes().size(), hash);
  }
  return fmt::format("{:016x}", hash);
}

// Files that other programs wrote have no checksum.
void verify(const Json& header, const TensorMap& tensors) {
  const auto metadata = header.find(kMetadata);
  if (metadata != header.end() && metadata->contains(kChecksum) && metadata->at(kChecksum) != checksum_of(tensors)) {
    throw InputError("its values do not match the checksum {} in its metadata.", kChecksum);
  }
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

// Straight into the tensors, so that a model never needs twice its size.
TensorMap parse(uint64_t size, const ReadAt& read) {
  uint64_t header_size = 0;
  if (size < kLengthBytes) throw InputError("it is too short to hold a header.");
  read(0, std::as_writable_bytes(std::span(&header_size, 1)));
  if (header_size > std::min<uint64_t>(size - kLengthBytes, kLargestHeader)) {
    throw InputError("its header claims to be {} bytes long.", header_size);
  }
  std::string text(header_size, ' ');
  read(kLengthBytes, std::as_writable_bytes(std::span(text)));
  const Json header = Json::parse(text, nullptr, false);
  const uint64_t start = kLengthBytes + header_size;
  TensorMap tensors;
  for (const Entry& entry : read_header(header, size - start)) {
    const Tensor tensor(entry.dtype, entry.shape, allocate_aligned(entry.end - entry.begin));
    read(start + entry.begin, tensor.bytes());
    if (entry.dtype == DType::Bool &&
        std::ranges::any_of(tensor.bytes(), [](std::byte b) { return b > std::byte{1}; })) {
      throw InputError("tensor {} holds a BOOL that is neither 0 nor 1.", quote(entry.name));
    }
    tensors.emplace(entry.name, tensor);
  }
  verify(header, tensors);
  return tensors;
}

TensorMap parse_file(std::string_view path, uint64_t size, const ReadAt& read) {
  try {
    return parse(size, read);
  } catch (const InputError& error) {
    throw InputError("cannot read {} as safetensors: {} Copy or write the file again.", path, error.what());
  }
}

}  // namespace

void emit_safetensors(const TensorMap& tensors, const std::function<void(std::string_view)>& sink) {
  BIVY_CHECK(!tensors.contains(kMetadata));
  std::string header = fmt::format(R"({{"{}":{{"{}":"{}"}})", kMetadata, kChecksum, checksum_of(tensors));
  std::vector<std::string_view> values;
  size_t offset = 0;
  for (const TypeName& type : kTypes) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.dtype() != type.dtype) continue;
      const size_t size = tensor.bytes().size();
      header += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", Json(name).dump(), type.name,
                            Json(tensor.shape()).dump(), offset, offset + size);
      values.emplace_back(reinterpret_cast<const char*>(tensor.bytes().data()), size);
      offset += size;
    }
  }
  header += '}';
  while (header.size() % kLengthBytes != 0) header += ' ';

  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{header.size()});
  sink({length.data(), length.size()});
  sink(header);
  for (const std::string_view bytes : values) {
    if (!bytes.empty()) sink(bytes);
  }
}

TensorMap parse_safetensors(std::string_view bytes, std::string_view path) {
  return parse_file(path, bytes.size(), [&](int64_t at, std::span<std::byte> into) {
    std::ranges::copy(std::as_bytes(std::span(bytes)).subspan(at, into.size()), into.begin());
  });
}

void write_safetensors(std::string_view path, const TensorMap& tensors) {
  NewFile file(path);
  emit_safetensors(tensors, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

TensorMap read_safetensors(std::string_view path) {
  const auto file = open_file(path);
  return parse_file(path, check(file->GetSize(), "read", path), [&](int64_t at, std::span<std::byte> into) {
    if (check(file->ReadAt(at, std::ssize(into), into.data()), "read", path) != std::ssize(into)) {
      throw InputError("it was cut short while it was being read.");
    }
  });
}

}  // namespace bivy::data
