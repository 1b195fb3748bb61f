#include "judge/metrics/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <string>

namespace gputare {
namespace {

constexpr std::uint32_t most_steps = 10'000'000;
constexpr std::uint32_t most_heap_kibibytes = 32 * 1024;

// Before PCRE2 10.34, UTF-8 mode refuses a text with one stray byte.
#ifdef PCRE2_MATCH_INVALID_UTF
constexpr std::uint32_t text_mode = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF;
#else
constexpr std::uint32_t text_mode = 0;
#endif

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

struct Pattern::Compiled {
  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Owned<pcre2_match_data> groups{nullptr, pcre2_match_data_free};
  Owned<pcre2_match_context> limits{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

Result<Pattern> Pattern::compile(std::string_view text) {
  constexpr const char* advice =
      R"(write it in Perl's syntax, with the number in a group: '(\d[\d.,eE+-]*) ms')";
  if (text.empty()) return fail("the regex is empty", advice);
  auto compiled = std::make_shared<Compiled>();
  int error = 0;
  PCRE2_SIZE offset = 0;
  compiled->code.reset(pcre2_compile(code_units(text), text.size(), text_mode, &error, &offset, nullptr));
  if (!compiled->code)
    return fail(fmt::format("the regex '{}' is wrong at offset {}: {}", text, offset, pcre_message(error)),
                advice);
  // Where the host forbids just-in-time compilation, the interpreter does the same work.
  pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE);
  compiled->groups.reset(pcre2_match_data_create_from_pattern(compiled->code.get(), nullptr));
  if (!compiled->groups || !compiled->limits) return fail("there is no memory for the regex");
  pcre2_set_match_limit(compiled->limits.get(), most_steps);
  pcre2_set_heap_limit(compiled->limits.get(), most_heap_kibibytes);
  return Pattern{std::move(compiled)};
}

Result<std::optional<Pattern::Match>> Pattern::find(std::string_view text, std::size_t offset, Cut cut) {
  const auto search = [&](std::uint32_t engine) {
    return pcre2_match(
        compiled_->code.get(), code_units(text), text.size(), offset,
        engine | PCRE2_NOTEMPTY | (cut.at_start ? PCRE2_NOTBOL : 0U) | (cut.at_end ? PCRE2_NOTEOL : 0U),
        compiled_->groups.get(), compiled_->limits.get());
  };
  int count = search(0);
  if (count == PCRE2_ERROR_JIT_STACKLIMIT) count = search(PCRE2_NO_JIT);
  if (count == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (count <= 0) return fail(pcre_message(count));

  const PCRE2_SIZE* const ends = pcre2_get_ovector_pointer(compiled_->groups.get());
  std::size_t group = count > 1 ? 1 : 0;
  while (ends[2 * group] == PCRE2_UNSET) ++group;
  return Match{ends[0], ends[1], text.substr(ends[2 * group], ends[2 * group + 1] - ends[2 * group])};
}

}  // namespace gputare
