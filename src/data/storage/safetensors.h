#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/tensor_source.h"

namespace bivy::data {

struct MappedFile;

using Metadata = std::map<std::string, std::string, std::less<>>;
/// The metadata's key for the checksum of the values.
inline constexpr const char* kValuesChecksum = "bivy.xxh3";

/// Writes atomically, with a checksum of the values in the metadata. Equal tensors give equal bytes.
void write_safetensors(std::string_view path, const TensorMap& tensors);
/// The same bytes. It reads each source twice, and holds little of it. Gives the checksum.
std::string write_safetensors(std::string_view path, const TensorSources& tensors, const Metadata& metadata = {});

/// A file that is cut short, breaks the format, fails its checksum or holds a type that Bivy lacks is an InputError.
TensorMap read_safetensors(std::string_view path);

/// The same file, kept open and read on demand. To verify its checksum, all of it is read once now.
TensorSources open_safetensors(std::string_view path, bool verify, Metadata* metadata = nullptr);

/// Views of a mapped file's tensors, which are not verified. `path` is for messages.
TensorMap view_safetensors(const MappedFile& file, std::string_view path);

/// Hands the file's bytes to `sink`, piece by piece.
void emit_safetensors(const TensorMap& tensors, const std::function<void(std::string_view)>& sink);

/// `path` is for messages.
TensorMap parse_safetensors(std::string_view bytes, std::string_view path);

}  // namespace bivy::data
