#include "commands/top/terminal.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstdio>

#include "base/os/files.hpp"
#include "base/os/terminal.hpp"
#include "base/text.hpp"

// Otherwise `move`, `erase` and `timeout` become macros.
#define NCURSES_NOMACROS
#include <curses.h>

// The host's ncurses is loaded only here. Linked, it would be a cost at each start of every command, and a
// need on nodes and in containers where nobody looks at a screen.

namespace gputare::top {
namespace {

constexpr const char* curses_library = "libncursesw.so.6";
/// An arrow key starts as Esc does, and its other bytes follow within this time.
constexpr int escape_milliseconds = 50;
constexpr int escape_key = 27;
constexpr std::array fatal_signals{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a member
#define GPUTARE_CURSES(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(::dlsym(library, #name))
// NOLINTEND(bugprone-macro-parentheses)

/// Every release of the library with this soname has them all.
struct Curses {
  void* library;
  GPUTARE_CURSES(cbreak);
  GPUTARE_CURSES(clearok);
  GPUTARE_CURSES(curs_set);
  GPUTARE_CURSES(endwin);
  GPUTARE_CURSES(getmaxx);
  GPUTARE_CURSES(getmaxy);
  GPUTARE_CURSES(init_pair);
  GPUTARE_CURSES(keypad);
  GPUTARE_CURSES(newterm);
  GPUTARE_CURSES(newwin);
  GPUTARE_CURSES(nodelay);
  GPUTARE_CURSES(noecho);
  GPUTARE_CURSES(resize_term);
  GPUTARE_CURSES(set_escdelay);
  GPUTARE_CURSES(start_color);
  GPUTARE_CURSES(use_default_colors);
  GPUTARE_CURSES(waddstr);
  GPUTARE_CURSES(wattr_set);
  GPUTARE_CURSES(werase);
  GPUTARE_CURSES(wgetch);
  GPUTARE_CURSES(wmove);
  GPUTARE_CURSES(wrefresh);
  GPUTARE_CURSES(wresize);
};

#undef GPUTARE_CURSES

decltype(&::endwin) end_curses = nullptr;

void restore_and_die(int signal) {
  end_curses();
  std::signal(signal, SIG_DFL);
  ::raise(signal);
}

std::optional<Key> key_of(int code) {
  switch (code) {
    case 'q':
    case 'Q': return Key::quit;
    case KEY_UP:
    case 'k': return Key::up;
    case KEY_DOWN:
    case 'j': return Key::down;
    case KEY_PPAGE: return Key::page_up;
    case KEY_NPAGE: return Key::page_down;
    case KEY_ENTER:
    case '\n': return Key::open;
    case KEY_BACKSPACE:
    case escape_key: return Key::back;
    case 'h':
    case '\t': return Key::history;
    case ' ': return Key::pause;
    case KEY_LEFT:
    case '<': return Key::earlier;
    case KEY_RIGHT:
    case '>': return Key::later;
    case '+':
    case '=': return Key::faster;
    case '-': return Key::slower;
    default: return std::nullopt;
  }
}

/// A colour's pair has the colour's own number.
short colour_of(std::optional<Tone> tone) {
  if (tone == Tone::good) return COLOR_GREEN;
  if (tone == Tone::bad) return COLOR_RED;
  return tone == Tone::doubtful ? COLOR_YELLOW : 0;
}

class CursesTerminal final : public Terminal {
 public:
  CursesTerminal(const Curses& curses, int input)
      : curses_(curses), input_(input), window_(curses.newwin(0, 0, 0, 0)) {
    end_curses = curses_.endwin;
    for (const int signal : fatal_signals) std::signal(signal, restore_and_die);
    curses_.cbreak();
    curses_.noecho();
    curses_.curs_set(0);
    curses_.keypad(window_, true);
    curses_.nodelay(window_, true);
    curses_.set_escdelay(escape_milliseconds);
    if (!has_styles_) return;
    curses_.start_color();
    curses_.use_default_colors();
    for (const Tone tone : {Tone::good, Tone::bad, Tone::doubtful})
      curses_.init_pair(colour_of(tone), colour_of(tone), -1);
  }

  ~CursesTerminal() override {
    curses_.endwin();
    for (const int signal : fatal_signals) std::signal(signal, SIG_DFL);
  }

  CursesTerminal(const CursesTerminal&) = delete;
  CursesTerminal& operator=(const CursesTerminal&) = delete;

  // The supervisor takes SIGWINCH, so ncurses does not hear of it.
  Canvas fit(Glyphs glyphs) override {
    if (winsize size{};
        ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0 &&
        (size.ws_row != curses_.getmaxy(window_) || size.ws_col != curses_.getmaxx(window_))) {
      curses_.resize_term(size.ws_row, size.ws_col);
      curses_.wresize(window_, size.ws_row, size.ws_col);
      curses_.clearok(window_, true);
      shown_.clear();
    }
    return {static_cast<std::size_t>(curses_.getmaxx(window_)),
            static_cast<std::size_t>(curses_.getmaxy(window_)), glyphs};
  }

  void show(const std::vector<Line>& lines) override {
    if (lines == shown_) return;
    shown_ = lines;
    curses_.werase(window_);
    for (int row = 0; const Line& line : lines) {
      curses_.wmove(window_, row++, 0);
      for (const auto& [text, tone] : line.pieces()) {
        const attr_t weight = !tone ? A_NORMAL : tone == Tone::faint ? A_DIM : A_BOLD;
        if (has_styles_) curses_.wattr_set(window_, weight, colour_of(tone), nullptr);
        curses_.waddstr(window_, text.c_str());
      }
    }
    curses_.wrefresh(window_);
  }

  [[nodiscard]] pollfd interest() const override { return {.fd = input_, .events = POLLIN}; }

  std::vector<Key> take_keys() override {
    pollfd input = interest();
    if (::poll(&input, 1, 0) <= 0) return {};
    if ((input.revents & ~POLLIN) != 0) return {Key::quit};
    std::vector<Key> keys;
    for (int code = 0; (code = curses_.wgetch(window_)) != ERR;)
      if (const auto key = key_of(code)) keys.push_back(*key);
    return keys;
  }

 private:
  Curses curses_;
  int input_;
  WINDOW* window_;
  bool has_styles_ = wants_colour(STDOUT_FILENO);
  std::vector<Line> shown_;
};

}  // namespace

// The user's own locale is often not installed on a node, while C.UTF-8 comes with the C library.
Glyphs adopt_locale() {
  return glyphs_of_locale() == Glyphs::blocks && std::setlocale(LC_CTYPE, "C.UTF-8") != nullptr
             ? Glyphs::blocks
             : Glyphs::ascii;
}

Result<std::unique_ptr<Terminal>> Terminal::open() {
  void* const library = ::dlopen(curses_library, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    return fail(fmt::format("the screen needs ncurses: {}", ::dlerror()),
                "install libncursesw6 (on Red Hat, ncurses-libs), or print the view once: gputare top | cat");
  const Curses curses{library};
  // Where a log comes through standard input, the keys are read from the terminal that the output is open on.
  FILE* const input = ::isatty(STDIN_FILENO) == 1 ? stdin : stdout;
  if (curses.newterm(nullptr, stdout, input) == nullptr)
    return fail(fmt::format("this host does not know the terminal '{}'",
                            printable(environment_variable("TERM").value_or(""))),
                "name a common one, as in TERM=xterm-256color gputare top");
  return std::make_unique<CursesTerminal>(curses, ::fileno(input));
}

}  // namespace gputare::top
