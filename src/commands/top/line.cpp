#include "commands/top/line.hpp"

#include <algorithm>
#include <cwchar>

#include "base/text.hpp"

namespace gputare::top {
namespace {

constexpr std::string_view ellipsis = "..";

struct Character {
  std::size_t bytes = 1;
  /// It is negative for a character that the locale cannot show.
  int columns = 1;
};

/// `text` is valid UTF-8, and not empty.
Character first_character(std::string_view text) {
  if (static_cast<unsigned char>(text.front()) < 0x80) return {};
  const auto bytes = static_cast<std::size_t>(
      std::find_if_not(text.begin() + 1, text.end(), continues_a_character) - text.begin());
  wchar_t wide = 0;
  std::mbstate_t state{};
  return {bytes, std::mbrtowc(&wide, text.data(), bytes, &state) == bytes ? ::wcwidth(wide) : -1};
}

}  // namespace

Line& Line::add(std::string_view text, std::optional<Tone> tone) {
  if (text.empty()) return *this;
  if (pieces_.empty() || pieces_.back().tone != tone) pieces_.push_back({{}, tone});
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) {
    pieces_.back().text += text;
    width_ += text.size();
    return *this;
  }
  const std::string safe = printable(text);
  for (std::string_view rest = safe; !rest.empty();) {
    const auto [bytes, columns] = first_character(rest);
    pieces_.back().text += columns < 0 ? "?" : rest.substr(0, bytes);
    width_ += static_cast<std::size_t>(std::abs(columns));
    rest.remove_prefix(bytes);
  }
  return *this;
}

Line& Line::add(const Line& more) {
  pieces_.insert(pieces_.end(), more.pieces_.begin(), more.pieces_.end());
  width_ += more.width_;
  return *this;
}

Line& Line::pad_to(std::size_t width) {
  if (width <= width_) return *this;
  if (pieces_.empty() || pieces_.back().tone) pieces_.emplace_back();
  pieces_.back().text.append(width - width_, ' ');
  width_ = width;
  return *this;
}

Line& Line::cut_to(std::size_t width) {
  if (width_ <= width) return *this;
  const std::size_t room = width - std::min(width, ellipsis.size());
  width_ = 0;
  for (auto piece = pieces_.begin();; ++piece) {
    for (std::size_t at = 0; at < piece->text.size();) {
      const auto [bytes, columns] = first_character(std::string_view{piece->text}.substr(at));
      if (width_ + static_cast<std::size_t>(columns) > room) {
        piece->text.resize(at);
        pieces_.erase(piece + 1, pieces_.end());
        return add(ellipsis.substr(0, width), pieces_.back().tone);
      }
      width_ += static_cast<std::size_t>(columns);
      at += bytes;
    }
  }
}

std::string Line::text(const Style& style) const {
  std::string all;
  for (const auto& [text, tone] : pieces_) all += tone ? style.paint(*tone, text) : text;
  all.erase(all.find_last_not_of(' ') + 1);
  return all;
}

Grid::Grid(std::vector<Column> columns) : columns_(std::move(columns)) {
  std::vector<Line> headings;
  headings.reserve(columns_.size());
  for (const Column& column : columns_) headings.emplace_back(column.heading, Tone::faint);
  add(std::move(headings));
}

void Grid::add(std::vector<Line> cells) {
  for (std::size_t at = 0; at < cells.size(); ++at)
    columns_.at(at).least_width = std::max(columns_.at(at).least_width, cells[at].width());
  rows_.push_back(std::move(cells));
}

std::vector<Line> Grid::lines() const {
  std::vector<Line> lines;
  for (const auto& cells : rows_) {
    Line& line = lines.emplace_back();
    for (std::size_t at = 0, start = 0; at < cells.size(); start += columns_[at++].least_width + 1)
      line.pad_to(start + (columns_[at].is_numeric ? columns_[at].least_width - cells[at].width() : 0))
          .add(cells[at]);
  }
  return lines;
}

std::vector<Line> wrapped(Line lead, std::string_view text, std::size_t width) {
  std::vector<Line> lines{std::move(lead)};
  for (const std::string_view each : split(text, ' ')) {
    const Line word{each};
    if (lines.back().width() + 1 + word.width() > width) lines.emplace_back(" ");
    if (lines.back().width() > 0) lines.back().add(" ");
    lines.back().add(word);
  }
  return lines;
}

}  // namespace gputare::top
