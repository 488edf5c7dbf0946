#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "features/column.h"
#include "features/readings.h"
#include "features/summary.h"
#include "features/tally.h"

// What a scan learns about one column. It gathers evidence for every kind at once, and judges nothing.
namespace bivy::features {

/// How many cells are of some sort, and the first of them.
struct Finding {
  void note(const Cell& cell) { note(cell, cell.text); }
  void note(const Cell& cell, std::string_view description) {
    if (count == 0) remember(cell, description);
    count += cell.count;
  }
  void remember(const Cell& cell, std::string_view description);
  void merge(const Finding& later);
  explicit operator bool() const { return count > 0; }

  static void fields(auto& self, auto& visit) { visit(self.count, self.text, self.place); }

  int64_t count = 0;
  std::string text;
  std::string place;
};

/// A Finding for each of the first few forms that cells take: their units, say, or their lengths.
struct Forms {
  struct Form : Finding {
    static void fields(auto& self, auto& visit) { visit(self.key, self.count, self.text, self.place); }
    std::string key;
  };

  void note(std::string_view key, const Cell& cell);
  void merge(const Forms& later);
  /// The earlier one in a tie. There must be a form.
  const Form& commonest() const;

  static void fields(auto& self, auto& visit) { visit(self.total, self.forms); }

  /// Of all cells, whether or not their form was kept.
  int64_t total = 0;
  std::vector<Form> forms;
};

/// The case for a column's being numbers, or dates, under each of their two Readings.
struct Hypothesis {
  Hypothesis() = default;
  explicit Hypothesis(int64_t capacity) : agreed(capacity), differing{Summary(capacity), Summary(capacity)} {}

  void note(const Cell& cell, const Readings& readings);
  /// Takes the values row by row, from the readings of each of the stretch's cells. So the summaries do not depend on
  /// where a file's chunks end, or on how it pads its cells.
  void summarise(const Stretch& stretch, std::span<const Readings> readings);
  void merge(const Hypothesis& later);

  /// So many cells have failed that the rest need not be tried.
  bool hopeless() const { return failures >= 256 && failures > 4 * read; }
  Summary values(size_t reading) const;

  static void fields(auto& self, auto& visit) {
    visit(self.read, self.unread, self.only, self.ambiguous, self.agreed, self.differing);
  }

  /// Cells with some reading, with none, with just one, and with two that differ.
  int64_t read = 0;
  Finding unread;
  std::array<Finding, 2> only;
  Finding ambiguous;
  /// Most cells read the same both ways, and are summarised once.
  Summary agreed;
  std::array<Summary, 2> differing;
  /// Of tries. A cell that stands for many counts once, so that a common placeholder does not end the trying.
  int64_t failures = 0;
};

struct ColumnProfile {
  ColumnProfile() = default;
  /// Counts `capacity` distinct values exactly.
  ColumnProfile(std::string column_name, int64_t capacity);

  void add(const Column& column);
  void merge(const ColumnProfile& later);

  int64_t missing() const { return blank.count + spelled_missing.total; }
  /// Scalar cells that are not missing.
  int64_t present() const { return numbers.read + numbers.unread.count + infinite.count; }

  static void fields(auto& self, auto& visit) {
    visit(self.name, self.skipped, self.is_bag, self.unsupported, self.blank, self.spelled_missing, self.values,
          self.lost_room, self.numbers, self.infinite, self.negative, self.with_comma, self.like_id, self.units,
          self.dates, self.short_year, self.hours, self.lengths, self.elements, self.items, self.fractions,
          self.text_lists);
  }

  std::string name;
  /// The settings ignore it, so only its missing cells are counted.
  bool skipped = false;
  /// It is known to be one, or is the label. Its values then keep their room, whatever they look like.
  bool is_category = false;
  /// The settings say so, and its words are then counted exactly.
  bool is_bag = false;
  /// Its text is the name of a type that we cannot read.
  Finding unsupported;
  Finding blank;
  Forms spelled_missing;
  /// The category_key of each cell that is not blank.
  Tally values;
  /// Some piece looked like measurements or times, and gave `values` less room.
  bool lost_room = false;

  Hypothesis numbers;
  Finding infinite;
  Finding negative;
  Finding with_comma;
  Finding like_id;
  Forms units;

  Hypothesis dates;
  Finding short_year;
  /// A bit for each hour of the day that occurs.
  uint32_t hours = 0;

  /// Of the lists that are not empty.
  Forms lengths;
  Moments elements;
  /// How many items each list has, or roughly how many words each cell that has several.
  Moments items;
  Finding fractions;
  Finding text_lists;

 private:
  void add_stretch(const Stretch& stretch);
  /// Says whether the cell may be a number or a date.
  bool add_text(const Cell& cell, std::string& scratch);
  /// These give the readings that are to be summarised.
  Readings add_number(const Cell& cell);
  Readings add_date(const Cell& cell);
  bool looks_continuous() const;

  int64_t continuous_capacity_ = 0;
  bool has_fractions_ = false;
};

}  // namespace bivy::features
