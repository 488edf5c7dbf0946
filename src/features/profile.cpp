#include "features/profile.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <type_traits>
#include <utility>

#include "base/error.h"
#include "features/column_profile.h"

namespace bivy::features {
namespace {

/// The columns share this many distinct values between them, within the bounds below.
constexpr int64_t kTableCapacity = int64_t{1} << 22U;
constexpr int64_t kLeastCapacity = 512;
constexpr int64_t kMostCapacity = 1 << 18;
constexpr int64_t kCategoryCapacity = 1 << 16;
constexpr size_t kPartBytes = size_t{4} << 20U;

int64_t capacity_for(const ColumnSettings& settings, int64_t columns) {
  const int64_t share = std::clamp(kTableCapacity / columns, kLeastCapacity, kMostCapacity);
  // A full Tally keeps half of its values.
  return std::max({share, settings.kind == kCategory ? kCategoryCapacity : 0, 2 * settings.max_vocabulary.value_or(0)});
}

/// Most counts and lengths are small, and take a byte. This one says that the whole number follows.
constexpr uint8_t kLarge = UINT8_MAX;

/// Writes whatever has `fields`, in this machine's byte order.
class Packer {
 public:
  void operator()(const auto&... items) { (put(items), ...); }
  size_t size() const { return bytes_.size(); }
  std::string take() { return std::exchange(bytes_, {}); }

 private:
  void put_small(int64_t number) {
    bytes_.push_back(static_cast<char>(std::min<int64_t>(number, kLarge)));
    if (number >= kLarge) put(number);
  }

  void put(const WordMap<int64_t>& counts) {
    put(counts.size());
    counts.for_each([&](uint64_t word, int64_t count) { (*this)(word, count); });
  }

  void put(const TextMap<int64_t>& counts) {
    (*this)(counts.sizes()[0], counts.sizes()[1]);
    counts.for_each([&](std::string_view text, int64_t count) {
      put_small(std::ssize(text));
      bytes_ += text;
      put_small(count);
    });
  }

  template <typename T>
  void put(const T& item) {
    if constexpr (std::is_arithmetic_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&item), sizeof item);
    } else if constexpr (std::is_same_v<T, std::string>) {
      put(item.size());
      bytes_ += item;
    } else if constexpr (std::ranges::range<T>) {
      put(item.size());
      for (const auto& element : item) put(element);
    } else {
      T::fields(item, *this);
    }
  }

  std::string bytes_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}
  void operator()(auto&... items) { (get(items), ...); }
  void finish() const { require(rest_.empty()); }
  static void require(bool condition) {
    if (!condition) throw Error("The column statistics that a worker sent are damaged.");
  }

 private:
  std::string_view take(size_t size) {
    require(size <= rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  /// Containers grow as their items arrive, so a wrong size runs out of bytes before it runs out of memory.
  size_t size() {
    size_t count = 0;
    get(count);
    require(count <= rest_.size());
    return count;
  }

  void get(bool& item) { item = take(1)[0] != 0; }
  void get(std::string& item) { item = take(size()); }
  int64_t small() {
    int64_t number = static_cast<uint8_t>(take(1)[0]);
    if (number == kLarge) get(number);
    return number;
  }

  void get(WordMap<int64_t>& counts) {
    for (size_t left = size(); left > 0; --left) {
      uint64_t word = 0;
      get(word);
      require(word != 0);
      get(counts.emplace(word).first);
    }
  }
  void get(TextMap<int64_t>& counts) {
    const std::array sizes = {size(), size()};
    counts.reserve({std::min<size_t>(sizes[0], kMostCapacity), std::min<size_t>(sizes[1], kMostCapacity)});
    for (size_t left = sizes[0] + sizes[1]; left > 0; --left) {
      const std::string_view text = take(small());
      counts.emplace(text).first = small();
    }
  }
  template <typename T>
  void get(std::vector<T>& items) {
    for (size_t left = size(); left > 0; --left) get(items.emplace_back());
  }
  template <typename T, size_t N>
  void get(std::array<T, N>& items) {
    require(size() == N);
    for (T& item : items) get(item);
  }
  template <typename T>
  void get(T& item) {
    if constexpr (std::is_arithmetic_v<T>) {
      take(sizeof item).copy(reinterpret_cast<char*>(&item), sizeof item);
    } else {
      T::fields(item, *this);
    }
  }

  std::string_view rest_;
};

}  // namespace

std::vector<std::string> names_in(const Categories& categories) {
  const auto names = std::views::keys(categories);
  return {names.begin(), names.end()};
}

Profile::Profile(const std::vector<std::string>& names, const Settings& settings, const Categories& categories) {
  for (const std::string& name : names) {
    const ColumnSettings given = settings.of(name);
    const int64_t needed = categories.contains(name) ? categories.at(name) : 0;
    ColumnProfile& column = columns_.emplace_back(name, std::max(capacity_for(given, std::ssize(names)), needed));
    const bool is_group = settings.objective && name == settings.objective->group;
    column.skipped = given.kind == kIgnore && name != settings.time && !is_group;
    column.is_category = given.kind == kCategory || settings.is_label(name) || categories.contains(name);
    column.is_bag = given.kind == kBag;
  }
}

Profile::~Profile() = default;
Profile::Profile(const Profile& other) = default;
Profile::Profile(Profile&& other) noexcept = default;
Profile& Profile::operator=(const Profile& other) = default;
Profile& Profile::operator=(Profile&& other) noexcept = default;

void Profile::add(const data::Chunk& chunk) {
  rows_ += chunk.rows();
  has_semicolons_ = has_semicolons_ || chunk.has_semicolons;
  for (ColumnProfile& column : columns_) {
    if (!column.skipped || Column::is_in(chunk, column.name)) column.add(Column(chunk, column.name));
  }
}

void Profile::merge(const Profile& later) {
  BIVY_CHECK(std::ranges::equal(columns_, later.columns_, {}, &ColumnProfile::name, &ColumnProfile::name));
  rows_ += later.rows_;
  has_semicolons_ = has_semicolons_ || later.has_semicolons_;
  for (size_t i = 0; i < columns_.size(); ++i) columns_[i].merge(later.columns_[i]);
}

void Profile::replace_columns(Profile better) {
  for (ColumnProfile& column : better.columns_) {
    const auto own = std::ranges::find(columns_, column.name, &ColumnProfile::name);
    BIVY_CHECK(own != columns_.end());
    *own = std::move(column);
  }
}

std::vector<std::string> Profile::names() const {
  std::vector<std::string> all;
  all.reserve(columns_.size());
  for (const ColumnProfile& column : columns_) all.push_back(column.name);
  return all;
}

const ColumnProfile* Profile::column(std::string_view name) const {
  const auto found = std::ranges::find(columns_, name, &ColumnProfile::name);
  return found == columns_.end() ? nullptr : &*found;
}

std::optional<int64_t> Profile::distinct(std::string_view name) const {
  const ColumnProfile* found = column(name);
  if (found == nullptr || found->has_lists() || found->unsupported) return std::nullopt;
  return found->values.distinct();
}

std::optional<double> Profile::entropy(std::string_view name) const {
  const std::optional<int64_t> values = distinct(name);
  if (!values) return std::nullopt;
  const ColumnProfile& found = *column(name);
  if (!found.values.exact()) return std::log(static_cast<double>(*values));
  double sum = 0;
  const auto add = [&](std::string_view /*value*/, int64_t count) {
    const double share = static_cast<double>(count) / static_cast<double>(rows_);
    if (count > 0) sum -= share * std::log(share);
  };
  found.values.for_each(add);
  add("", found.blank.count);
  return sum;
}

// A part is columns, each after its position, and then a position beyond the last. The last part has the rows.
std::string Profile::to_parts(const std::function<void(std::string_view)>& take) const {
  Packer pack;
  for (size_t i = 0; i < columns_.size(); ++i) {
    pack(i, columns_[i]);
    if (pack.size() < kPartBytes) continue;
    pack(columns_.size(), int64_t{0}, has_semicolons_);
    take(pack.take());
  }
  pack(columns_.size(), rows_, has_semicolons_);
  return pack.take();
}

void Profile::merge_part(std::string_view part) {
  Unpacker unpack(part);
  size_t position = 0;
  for (unpack(position); position < columns_.size(); unpack(position)) {
    ColumnProfile later;
    unpack(later);
    Unpacker::require(later.name == columns_[position].name);
    columns_[position].merge(later);
  }
  int64_t rows = 0;
  bool has_semicolons = false;
  unpack(rows, has_semicolons);
  unpack.finish();
  rows_ += rows;
  has_semicolons_ = has_semicolons_ || has_semicolons;
}

}  // namespace bivy::features
