// Contracts the operands in pairs, from left to right, each pair by one stack of matrix products.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "nn/arrays.h"
#include "nn/axes.h"

namespace bivy::ops {
namespace {

// A character for each axis. Those that `...` stands for are control characters, which count down to 1.
using Labels = std::string;

struct Labelled {
  Value x;
  Labels labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

bool is_letter(char label) { return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'); }

template <typename Keep>
Labels those(Labels labels, const Keep& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

Labels dotted(int64_t count) {
  Labels labels;
  for (; count > 0; --count) labels.push_back(static_cast<char>(count));
  return labels;
}

// Adds up the axes that nothing later needs.
Labelled summed(const Labelled& a, const Labels& needed) {
  Extents folded;
  for (int64_t axis = 0; axis < a.x.rank(); ++axis) {
    if (!has(needed, a.labels[axis])) folded.push_back(axis);
  }
  return {sum(a.x, folded), those(a.labels, [&](char label) { return has(needed, label); })};
}

// With a's axes in the given order, and an axis of length 1 for each label that it lacks.
Value arranged(const Labelled& a, const Labels& labels) {
  Extents order;
  Shape shape;
  for (const char label : labels) {
    const size_t axis = a.labels.find(label);
    if (axis != Labels::npos) order.push_back(static_cast<int64_t>(axis));
    shape.push_back(axis == Labels::npos ? 1 : a.x.shape()[axis]);
  }
  return reshape(transpose(a.x, order), shape);
}

class Einsum {
 public:
  Einsum(std::string_view equation, const std::vector<Value>& operands) : equation_(equation), operands_(operands) {
    std::string text(equation);
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    read_inputs(text.substr(0, arrow));
    output_ = arrow == std::string::npos ? implied_output() : read_term(text.substr(arrow + 2), most_dots_);
    for (const char label : output_) {
      require(lengths_.contains(label) && std::ranges::count(output_, label) == 1,
              "each letter of the result must stand in it once, and in an operand");
    }
  }

  Value result() const {
    Labelled total = prepared(0);
    for (size_t next = 1; next < inputs_.size(); ++next) {
      Labels needed = output_;
      for (size_t later = next + 1; later < inputs_.size(); ++later) needed += inputs_[later];
      const Labelled other = prepared(next);
      const Labelled first = summed(total, needed + other.labels);
      total = contracted(first, summed(other, needed + first.labels), needed);
    }
    return arranged(summed(total, output_), output_);
  }

 private:
  void require(bool holds, std::string_view rule) const {
    if (!holds) axes::require(false, "einsum " + quote(equation_), rule, operands_);
  }

  Labels read_term(std::string term, int64_t dots) const {
    const size_t start = term.find("...");
    if (start != std::string::npos) term.erase(start, 3);
    require(std::ranges::all_of(term, is_letter), "a term holds only letters and one \"...\"");
    return start == std::string::npos ? term : term.insert(start, dotted(dots));
  }

  void read_inputs(std::string text) {
    require(std::ranges::count(text, ',') + 1 == std::ssize(operands_), "it needs an operand for each term");
    for (const Value& operand : operands_) {
      const std::string term = text.substr(0, text.find(','));
      text.erase(0, term.size() + 1);
      const int64_t dots = operand.rank() - std::ranges::count_if(term, is_letter);
      const Labels& labels = inputs_.emplace_back(read_term(term, dots));
      require(std::ssize(labels) == operand.rank(), "a term needs a letter for each axis");
      most_dots_ = std::max(most_dots_, dots);
      for (size_t axis = 0; axis < labels.size(); ++axis) {
        const Dim& dim = operand.shape()[axis];
        Dim& length = lengths_.try_emplace(labels[axis], dim).first->second;
        if (length == 1) length = dim;
        require((dim == length || dim == 1) && dim == operand.shape()[labels.find(labels[axis])],
                "axes with the same letter must have the same length");
      }
    }
  }

  // The axes of `...`, then the letters that appear once, in order.
  Labels implied_output() const {
    Labels all;
    for (const Labels& labels : inputs_) all += labels;
    std::ranges::sort(all);
    return dotted(most_dots_) + those(all, [&](char c) { return is_letter(c) && std::ranges::count(all, c) == 1; });
  }

  // Without the axes that only broadcast, and with the diagonal where a letter repeats.
  Labelled prepared(size_t index) const {
    Labelled a{operands_[index], inputs_[index]};
    for (int64_t axis = a.x.rank() - 1; axis >= 0; --axis) {
      const auto first = static_cast<int64_t>(a.labels.find(a.labels[axis]));
      const Dim length = a.x.shape()[axis];
      if (length != lengths_.at(a.labels[axis])) {
        a.x = axes::without(a.x, {axis});
      } else if (first != axis) {
        const Value positions = iota(a.x.graph(), length);
        const int64_t rank = a.x.rank();
        a.x =
            sum(where(equal(axes::along(positions, first, rank), axes::along(positions, axis, rank)), a.x, 0), {axis});
      } else {
        continue;
      }
      a.labels.erase(axis, 1);
    }
    return a;
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(lengths_.at(label));
    return shape;
  }

  // Axes that are merged keep the batch outermost, so that a worker's rows stay together.
  Labels batch_first(const Labels& labels) const {
    const auto is_batch = [&](char label) { return lengths_.at(label).mentions(kBatch); };
    return those(labels, is_batch) + those(labels, [&](char label) { return !is_batch(label); });
  }

  Labelled contracted(const Labelled& a, const Labelled& b, const Labels& needed) const {
    const Labels stack = those(a.labels, [&](char label) { return has(b.labels, label) && has(needed, label); });
    const Labels inner = batch_first(those(a.labels, [&](char c) { return has(b.labels, c) && !has(needed, c); }));
    const Labels rows = batch_first(those(a.labels, [&](char label) { return !has(b.labels, label); }));
    const Labels columns = batch_first(those(b.labels, [&](char label) { return !has(a.labels, label); }));
    const Labels kept = stack + rows + columns;
    if (inner.empty() || a.x.dtype() != DType::Float32) {
      return summed({arranged(a, kept + inner) * arranged(b, kept + inner), kept + inner}, kept);
    }
    const auto matrices = [&](const Labelled& side, const Labels& down, const Labels& across) {
      Shape shape = shape_of(stack);
      shape.insert(shape.end(), {product(shape_of(down)), product(shape_of(across))});
      return reshape(arranged(side, stack + down + across), shape);
    };
    return {reshape(matmul(matrices(a, rows, inner), matrices(b, inner, columns)), shape_of(kept)), kept};
  }

  std::string_view equation_;
  const std::vector<Value>& operands_;
  std::vector<Labels> inputs_;
  Labels output_;
  std::map<char, Dim> lengths_;
  int64_t most_dots_ = 0;
};

}  // namespace

Value einsum(std::string_view equation, const std::vector<Value>& operands) {
  return Einsum(equation, operands).result();
}

}  // namespace bivy::ops
