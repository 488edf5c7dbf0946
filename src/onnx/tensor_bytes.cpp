#include "onnx/tensor_bytes.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <limits>

#include "base/text.h"

namespace bivy::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

float from_float16(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -size : size;
}

float from_float64(double number) {
  if (std::isfinite(number) && std::abs(number) > std::numeric_limits<float>::max()) {
    throw Unsupported("it holds {}, and Bivy keeps float64 as float32, which cannot.", number);
  }
  return static_cast<float>(number);
}

template <typename From, typename To, typename Convert>
void fill(const Tensor& tensor, std::string_view bytes, const Convert& convert) {
  const char* next = bytes.data();
  for (To& element : tensor.values<To>()) {
    From stored{};
    std::memcpy(&stored, next, sizeof(From));
    element = convert(stored);
    next += sizeof(From);
  }
}

uint64_t count_in(const std::map<std::string, std::string>& keys, const std::string& key, uint64_t otherwise) {
  const auto found = keys.find(key);
  if (found == keys.end()) return otherwise;
  const char* const end = found->second.data() + found->second.size();
  uint64_t count = 0;
  if (const auto read = std::from_chars(found->second.data(), end, count); read.ec != std::errc() || read.ptr != end) {
    throw InputError("the {} of its external data is {}, not a number.", key, quote(found->second));
  }
  return count;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// A model hub's cache links both the model and its data into one other folder, so that folder counts too.
fs::path find_beside(const std::string& model_path, const std::string& location) {
  std::error_code failure;
  const fs::path folder = fs::canonical(fs::absolute(model_path).parent_path(), failure);
  const fs::path target_folder = fs::canonical(model_path, failure).parent_path();
  fs::path file = fs::weakly_canonical(folder / location, failure);
  if (folder.empty() || target_folder.empty() || !(lies_in(file, folder) || lies_in(file, target_folder))) {
    throw InputError("its data is in {}, outside the model's folder. Bivy reads only files beside the model.",
                     quote(location));
  }
  if (!fs::is_regular_file(file, failure)) {
    throw InputError("its data is in {}, which is missing. Put that file beside the model.", quote(location));
  }
  return file;
}

}  // namespace

size_t width_of(Element element) {
  if (element == Element::Bool || element == Element::Int8 || element == Element::UInt8) return 1;
  if (element == Element::Int32 || element == Element::Float32) return 4;
  return element == Element::Int64 || element == Element::Float64 ? 8 : 2;
}

Tensor decode_tensor(Element element, const Extents& shape, std::string_view bytes) {
  if (const size_t needed = element_count(shape) * width_of(element); bytes.size() != needed) {
    throw InputError("{}{} takes {} bytes, but it has {}.", element_name(element), to_string(shape), needed,
                     bytes.size());
  }
  Tensor tensor(require_stored(element), shape);
  const auto same = [](auto stored) { return stored; };
  switch (element) {
    case Element::Bool:
      fill<uint8_t, bool>(tensor, bytes, [](uint8_t byte) { return byte != 0; });
      break;
    case Element::UInt8:
      fill<uint8_t, int32_t>(tensor, bytes, same);
      break;
    case Element::Int8:
      fill<uint8_t, int32_t>(tensor, bytes, [](uint8_t byte) { return byte < 128 ? byte : byte - 256; });
      break;
    case Element::UInt16:
      fill<uint16_t, int32_t>(tensor, bytes, same);
      break;
    case Element::Int16:
      fill<int16_t, int32_t>(tensor, bytes, same);
      break;
    case Element::Float16:
      fill<uint16_t, float>(tensor, bytes, from_float16);
      break;
    case Element::BFloat16:
      fill<uint16_t, float>(tensor, bytes, [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
      break;
    case Element::Float64:
      fill<double, float>(tensor, bytes, from_float64);
      break;
    default:
      std::ranges::copy(std::as_bytes(std::span(bytes)), tensor.bytes().begin());
  }
  return tensor;
}

std::string read_external(const std::string& model_path, const std::map<std::string, std::string>& keys, size_t size) {
  const std::string location = keys.contains("location") ? keys.at("location") : "";
  const fs::path file = find_beside(model_path, location);
  const uint64_t offset = count_in(keys, "offset", 0);
  if (const uint64_t length = count_in(keys, "length", size); length != size) {
    throw InputError("its shape takes {} bytes, but its external data has {}.", size, length);
  }
  std::error_code failure;
  if (const uint64_t whole = fs::file_size(file, failure); failure || offset > whole || size > whole - offset) {
    throw InputError("its data lies past the end of {}. Copy that file again.", quote(location));
  }
  std::string bytes(size, '\0');
  std::ifstream stream(file, std::ios::binary);
  if (!stream.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), static_cast<std::streamsize>(size))) {
    throw InputError("its data is in {}, which cannot be read.", quote(location));
  }
  return bytes;
}

}  // namespace bivy::onnx
