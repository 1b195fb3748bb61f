#pragma once

#include <string>
#include <vector>

#include "output/style.hpp"

namespace gputare {

/// Aligned columns under a heading. A row with fewer cells lets its last one run on.
class Table {
 public:
  enum class Align { left, right };
  struct Column {
    std::string heading;
    Align align = Align::left;
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// The cells are made printable here.
  void add(std::vector<std::string> cells);
  [[nodiscard]] std::string render(const Style& style) const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace gputare
