#pragma once

#include "train/report/story.h"

namespace bivy::train {

/// Text that stays text in HTML, whatever its bytes.
std::string escaped(std::string_view text);

/// To three or four digits, as in 0.927, 12.5k or 3M.
std::string short_number(double number);

struct Plot {
  struct Series {
    enum class Style : uint8_t { Line, Dots, LineAndDots, Guide };

    std::string name;
    std::vector<Point> points;
    Style style = Style::Line;
  };
  /// A labelled vertical line.
  struct Mark {
    double x = 0;
    std::string label;
  };

  std::string title;
  std::string x_name;
  std::string y_name;
  std::vector<Series> series;
  std::vector<Mark> marks;
  int width = 380;
  int height = 270;
  /// Whether y counts things, from 0.
  bool counts = false;

  /// A figure, with its caption and inline SVG.
  std::string html() const;
};

}  // namespace bivy::train
