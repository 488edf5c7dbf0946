#pragma once

#include <cstddef>
#include <cstdint>

// The part of the PJRT C API that Bivy calls, laid out as in XLA's pjrt_c_api.h of version 0.115. A plugin is a table
// of functions, and each takes one struct of arguments. `kSlot` is its place in the table, and `kBytes` the struct's
// size.
namespace bivy::xla::pjrt {

inline constexpr int kMajorVersion = 0;
/// From this version on, the table and the structs have only grown at their ends.
inline constexpr int kLeastMinorVersion = 61;

struct Error;
struct Event;
struct Client;
struct Device;
struct DeviceDescription;
struct Executable;
struct Buffer;

/// What every struct begins with.
struct Head {
  size_t bytes = 0;
  void* extension = nullptr;
};

struct Api {
  Head head;
  Head version_head;
  int major_version;
  int minor_version;
  Error* (*functions[71])(void*);
};

enum class ElementType : int32_t { Bool = 1, Int32 = 4, Int64 = 5, Float32 = 11 };

struct NamedValue {
  enum class Kind : int32_t { Integers = 2, Float = 3, Bool = 4 };

  Head head;
  const char* name;
  size_t name_length;
  Kind kind;
  union {
    const int64_t* integers;
    float real;
    bool flag;
  };
  size_t count;
};

struct Program {
  Head head;
  const char* code;
  size_t code_length;
  const char* format;
  size_t format_length;
};

/// Of the tiled kind, with no tiles.
struct Layout {
  Head head;
  Head tiled_head;
  const int64_t* minor_to_major;
  size_t rank;
  const int64_t* tile_extents;
  const size_t* tile_ranks;
  size_t tiles;
  int32_t kind;
};

/// Zeros stand for the defaults.
struct ExecuteOptions {
  Head head;
  uint64_t defaults[32];
};

// The arguments of each function, after their Head.

template <typename Object, int kPlace>
struct Of {
  static constexpr int kSlot = kPlace;
  static constexpr size_t kBytes = 24;
  Object* object;
};
using DestroyError = Of<Error, 0>;
using DestroyEvent = Of<Event, 5>;
using AwaitEvent = Of<Event, 8>;
using DestroyClient = Of<Client, 11>;
using DestroyExecutable = Of<Executable, 50>;
using DestroyBuffer = Of<Buffer, 58>;

template <typename Object, int kPlace>
struct TextOf {
  static constexpr int kSlot = kPlace;
  static constexpr size_t kBytes = 40;
  Object* object;
  const char* text;
  size_t length;
};
using ErrorMessage = TextOf<Error, 1>;
using DeviceKind = TextOf<DeviceDescription, 26>;

struct Initialize {
  static constexpr int kSlot = 3;
  static constexpr size_t kBytes = 24;  // it takes no arguments, and C++ has no struct of no size
  void* nothing;
};

struct CreateClient {
  static constexpr int kSlot = 10;
  static constexpr size_t kBytes = 88;
  const NamedValue* options;
  size_t option_count;
  void* key_value_store[4];
  Client* client;
  void* more_of_the_store[2];
};

struct ListDevices {
  static constexpr int kSlot = 16;
  static constexpr size_t kBytes = 40;
  Client* client;
  Device* const* devices;
  size_t count;
};

struct Compile {
  static constexpr int kSlot = 20;
  static constexpr size_t kBytes = 56;
  Client* client;
  const Program* program;
  const char* options;
  size_t options_length;
  Executable* executable;
};

struct Upload {
  static constexpr int kSlot = 22;
  static constexpr size_t kBytes = 120;
  Client* client;
  const void* data;
  ElementType type;
  const int64_t* extents;
  size_t rank;
  const int64_t* strides;
  size_t stride_count;
  /// 0: the data is not needed after the call.
  int32_t semantics;
  Device* device;
  void* memory;
  Layout* layout;
  Event* done;
  Buffer* buffer;
};

struct DescribeDevice {
  static constexpr int kSlot = 29;
  static constexpr size_t kBytes = 32;
  Device* device;
  DeviceDescription* description;
};

struct Execute {
  static constexpr int kSlot = 55;
  static constexpr size_t kBytes = 80;
  Executable* executable;
  ExecuteOptions* options;
  Buffer* const* const* arguments;
  size_t device_count;
  size_t argument_count;
  Buffer** const* results;
  Event** done;
  Device* device;
};

struct Download {
  static constexpr int kSlot = 70;
  static constexpr size_t kBytes = 56;
  Buffer* buffer;
  Layout* layout;
  void* data;
  size_t bytes;
  Event* done;
};

}  // namespace bivy::xla::pjrt
