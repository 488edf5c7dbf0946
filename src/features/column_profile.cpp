#include "features/column_profile.h"

#include <algorithm>
#include <utility>

#include "features/spelling.h"

namespace bivy::features {
namespace {

constexpr size_t kMostForms = 32;
/// Longer than quote() shows.
constexpr size_t kLongestExample = 100;
/// Numbers need less room than categories: only their commonest values are of use.
int64_t room_for_numbers(int64_t capacity) { return std::clamp<int64_t>(capacity / 8, 256, 4096); }

Finding* form_named(std::vector<Forms::Form>& forms, std::string_view key) {
  if (const auto form = std::ranges::find(forms, key, &Forms::Form::key); form != forms.end()) return &*form;
  if (forms.size() == kMostForms) return nullptr;
  forms.emplace_back().key = key;
  return &forms.back();
}

double either(const Readings& readings) { return std::isnan(readings[0]) ? readings[1] : readings[0]; }

}  // namespace

void Finding::remember(const Cell& cell, std::string_view description) {
  text = description.substr(0, kLongestExample);
  place = cell.place();
}

void Finding::merge(const Finding& later) {
  if (count == 0) {
    *this = later;
  } else {
    count += later.count;
  }
}

void Forms::note(std::string_view key, const Cell& cell) {
  total += cell.count;
  if (Finding* form = form_named(forms, key)) form->note(cell);
}

void Forms::merge(const Forms& later) {
  total += later.total;
  for (const Form& other : later.forms) {
    if (Finding* form = form_named(forms, other.key)) form->merge(other);
  }
}

const Forms::Form& Forms::commonest() const { return *std::ranges::max_element(forms, {}, &Finding::count); }

void Hypothesis::note(const Cell& cell, const Readings& readings) {
  if (!readable(readings)) {
    ++failures;
    unread.note(cell);
    return;
  }
  read += cell.count;
  if (readings[0] == readings[1]) return;
  (std::isnan(readings[1]) ? only[0] : std::isnan(readings[0]) ? only[1] : ambiguous).note(cell);
}

void Hypothesis::summarise(const Stretch& stretch, std::span<const Readings> readings) {
  std::vector<double> values;
  const auto add_to = [&](Summary& summary, size_t reading, bool agreeing) {
    const auto belongs = [=](const Readings& both) {
      // Both tests are made, because a branch here would often be mispredicted.
      const bool is_number = in_range(both[reading]);
      const bool is_of_the_sort = (both[0] == both[1]) == agreeing;
      return is_number && is_of_the_sort;
    };
    if (std::ranges::none_of(readings, belongs)) return;
    values.resize(stretch.which.size());
    size_t count = 0;
    for (const uint16_t which : stretch.which) {
      values[count] = readings[which][reading];
      count += belongs(readings[which]) ? 1 : 0;
    }
    summary.add(std::span(values).first(count));
  };
  add_to(agreed, 0, true);
  for (size_t i = 0; i < differing.size(); ++i) add_to(differing[i], i, false);
}

void Hypothesis::merge(const Hypothesis& later) {
  read += later.read;
  unread.merge(later.unread);
  ambiguous.merge(later.ambiguous);
  agreed.merge(later.agreed);
  for (size_t i = 0; i < only.size(); ++i) {
    only[i].merge(later.only[i]);
    differing[i].merge(later.differing[i]);
  }
}

Summary Hypothesis::values(size_t reading) const {
  Summary all = agreed;
  all.merge(differing.at(reading));
  return all;
}

ColumnProfile::ColumnProfile(std::string column_name, int64_t capacity)
    : name(std::move(column_name)),
      values(capacity),
      numbers(room_for_numbers(capacity)),
      dates(room_for_numbers(capacity)),
      continuous_capacity_(room_for_numbers(capacity)) {}

void ColumnProfile::add(const Column& column) {
  if (column.shape() == Column::Shape::Scalars) {
    column.for_each_stretch([&](const Stretch& stretch) { add_stretch(stretch); });
    if (!is_bag) return;
    column.for_each_bag(/*splits_text=*/true, [&](const Cell& /*cell*/, std::span<const std::string> words) {
      if (!words.empty()) items.add(static_cast<double>(words.size()));
    });
  } else if (column.shape() == Column::Shape::Lists) {
    column.for_each_list([&](const Cell& cell, std::span<const double> list) {
      if (list.empty()) {
        blank.note(cell);
        return;
      }
      lengths.note(std::to_string(list.size()), cell);
      elements.merge(Moments::of(list));
      items.add(static_cast<double>(list.size()));
      if (std::ranges::any_of(list, [](double x) { return x > std::floor(x); })) fractions.note(cell);
    });
  } else if (column.shape() == Column::Shape::TextLists) {
    column.for_each_bag(/*splits_text=*/false, [&](const Cell& cell, std::span<const std::string> list) {
      (list.empty() ? blank : text_lists).note(cell);
      if (list.empty()) return;
      lengths.note(std::to_string(list.size()), cell);
      items.add(static_cast<double>(list.size()));
    });
  } else {
    unsupported.note(column.first_cell(), column.type_name());
  }
}

void ColumnProfile::add_stretch(const Stretch& stretch) {
  stretch.count_cells();
  std::string scratch;
  std::vector<Readings> as_numbers(numbers.hopeless() ? 0 : stretch.cells.size(), kUnreadable);
  std::vector<Readings> as_dates(dates.hopeless() ? 0 : stretch.cells.size(), kUnreadable);
  for (size_t i = 0; i < stretch.cells.size(); ++i) {
    const Cell& cell = stretch.cells[i];
    if (!add_text(cell, scratch)) continue;
    numbers.hopeless() ? void(numbers.unread.count += cell.count) : void(as_numbers[i] = add_number(cell));
    dates.hopeless() ? void(dates.unread.count += cell.count) : void(as_dates[i] = add_date(cell));
  }
  numbers.summarise(stretch, as_numbers);
  dates.summarise(stretch, as_dates);
  if (!looks_continuous()) return;
  values.lower_capacity(continuous_capacity_);
  lost_room = true;
}

// Measurements and times are nearly all different, and sending their spellings would cost more than the rest of a scan.
bool ColumnProfile::looks_continuous() const {
  return !is_category &&
         ((has_fractions_ && !numbers.unread) || (dates.read > 0 && !dates.unread && numbers.read == 0));
}

bool ColumnProfile::add_text(const Cell& cell, std::string& scratch) {
  if (cell.text.empty()) {
    blank.note(cell);
    return false;
  }
  values.prefetch(cell.ahead);
  if (!skipped) values.add(category_key(cell.text, scratch), cell.count);
  if (is_missing(cell.text)) {
    spelled_missing.note(cell.text, cell);
    return false;
  }
  if (skipped) return false;
  if (const auto spaces = std::ranges::count(cell.text, ' ');
      spaces > 0 && !is_bag && cell.text.find('\0') == std::string_view::npos) {
    items.add(static_cast<double>(spaces + 1), cell.count);
  }
  return true;
}

Readings ColumnProfile::add_number(const Cell& cell) {
  const NumberText number = parse_number(cell.text, cell.typed);
  const double value = either(number.readings);
  if (!std::isnan(value) && !in_range(value)) {
    infinite.note(cell);
    return kUnreadable;
  }
  numbers.note(cell, number.readings);
  if (std::isnan(value)) return kUnreadable;
  has_fractions_ = has_fractions_ || value != std::trunc(value);
  if (value < 0) negative.note(cell);
  if (number.has_comma) with_comma.note(cell);
  if (number.like_id) like_id.note(cell);
  // Zero is zero in any unit, so it is often written without one.
  if (value != 0 || !number.unit.empty()) units.note(number.unit, cell);
  return number.readings;
}

Readings ColumnProfile::add_date(const Cell& cell) {
  const DateText date = parse_date(cell.text);
  dates.note(cell, date.readings);
  if (!readable(date.readings)) return kUnreadable;
  if (date.short_year) short_year.note(cell);
  hours |= 1U << static_cast<unsigned>(civil_time(either(date.readings)).hour);
  return date.readings;
}

void ColumnProfile::merge(const ColumnProfile& later) {
  for (const auto finding : {&ColumnProfile::unsupported, &ColumnProfile::blank, &ColumnProfile::infinite,
                             &ColumnProfile::negative, &ColumnProfile::with_comma, &ColumnProfile::like_id,
                             &ColumnProfile::short_year, &ColumnProfile::fractions, &ColumnProfile::text_lists}) {
    (this->*finding).merge(later.*finding);
  }
  spelled_missing.merge(later.spelled_missing);
  values.merge(later.values);
  lost_room = lost_room || later.lost_room;
  numbers.merge(later.numbers);
  units.merge(later.units);
  dates.merge(later.dates);
  hours |= later.hours;
  lengths.merge(later.lengths);
  elements.merge(later.elements);
  items.merge(later.items);
}

}  // namespace bivy::features
