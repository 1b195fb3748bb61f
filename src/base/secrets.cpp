#include "base/secrets.hpp"

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "base/text.hpp"

namespace gputare {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr std::string_view stars = "***";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_alphanumeric(char c) { return is_digit(c) || is_lower(c) || is_upper(c); }
bool is_in_a_name(char c) { return is_alphanumeric(c) || c == '_' || c == '-' || c == '.'; }
bool is_quote(char c) { return c == '"' || c == '\''; }
bool ends_a_word(char c) { return std::string_view{" \t\n;&|"}.find(c) != std::string_view::npos; }
bool is_among(std::string_view word, Words words) { return std::ranges::count(words, word) > 0; }

std::string_view longest_alphanumeric_run(std::string_view text) {
  std::string_view longest;
  for (std::size_t at = 0, start = 0; at <= text.size(); ++at) {
    if (at < text.size() && is_alphanumeric(text[at])) continue;
    if (at - start > longest.size()) longest = text.substr(start, at - start);
    start = at + 1;
  }
  return longest;
}

/// The threshold is 12 characters, which is the length of a UUID's last group.
bool looks_random(std::string_view value) {
  const auto run = longest_alphanumeric_run(value);
  return run.size() >= 12 && std::ranges::any_of(run, is_digit) && !std::ranges::all_of(run, is_digit);
}

bool is_a_known_key(std::string_view word) {
  const Words prefixes{"hf_",    "sk-",    "ghp_",  "gho_",  "ghs_", "ghu_", "ghr_", "github_pat_",
                       "glpat-", "nvapi-", "xoxb-", "xoxp-", "AKIA", "ASIA", "AIza", "eyJ"};
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return word.starts_with(prefix); }) &&
         longest_alphanumeric_run(word).size() >= 20;
}

/// --api-key, API_KEY and apiKey all split into "api" and "key".
std::vector<std::string> parts_of_name(std::string_view name) {
  std::vector<std::string> parts;
  for (char before = '-'; const char c : name) {
    if (is_alphanumeric(c)) {
      if (!is_alphanumeric(before) || (is_lower(before) && is_upper(c))) parts.emplace_back();
      parts.back() += static_cast<char>(std::tolower(c));
    }
    before = c;
  }
  return parts;
}

/// "api" is matched as a suffix, because Java's -D may come before it.
bool names_an_account(std::string_view part) {
  return part.ends_with("api") ||
         is_among(part, {"access", "auth",   "private", "license", "encryption", "account", "client",
                         "admin",  "master", "session", "user",    "db",         "proxy",   "hf",
                         "hub",    "github", "gh",      "gitlab",  "ngc",        "wandb",   "openai"});
}

// In machine learning, most tokens and keys are no secrets: --max-tokens, --eos-token, --text-key.
bool is_secret(std::string_view name, std::string_view value) {
  const auto parts = parts_of_name(name);
  if (parts.empty() || parts.front() == "no" ||
      is_among(lower_case(value), {"", "true", "false", "none", "null"}))
    return false;
  const std::string_view last = parts.back();
  const std::string_view before = parts.size() > 1 ? parts[parts.size() - 2] : std::string_view{};
  const auto has_a_part = [&](Words endings) {
    return std::ranges::any_of(parts, [&](const std::string& part) {
      return std::ranges::any_of(endings, [&](std::string_view ending) { return part.ends_with(ending); });
    });
  };
  if (is_among(last,
               {"file", "path", "dir", "env", "stdin", "fd", "name", "type", "method", "length", "size"}))
    return false;
  if (has_a_part({"password", "passwd", "passphrase", "secret", "credential", "credentials", "authorization",
                  "cookie", "apikey", "accesskey", "secretkey", "apitoken", "authtoken", "accesstoken"}) ||
      is_among(last, {"auth", "bearer", "jwt"}))
    return true;

  const Words kinds_of_key{"key", "token", "pass", "pwd", "pat"};
  const bool is_a_kind_of_key = is_among(last, kinds_of_key);
  const bool is_a_number = std::ranges::all_of(value, is_digit);
  // More parts may follow the kind of key, as in HF_TOKEN_READ. But --user-token-count is a number.
  for (std::size_t at = 1; at < parts.size(); ++at)
    if ((is_among(parts[at], kinds_of_key) || parts[at] == "keys") && names_an_account(parts[at - 1]) &&
        (at + 1 == parts.size() || !is_a_number))
      return true;
  if (!is_a_number) {
    if (is_a_kind_of_key && parts.size() > 1 && std::ranges::none_of(name, is_lower)) return true;
    if (last == "token")
      return !is_among(before,
                       {"bos",   "eos", "eot",     "eod",   "pad",   "unk",  "mask", "sep", "cls", "stop",
                        "start", "end", "special", "image", "first", "next", "last", "per", "max", "min"});
    if (name == "--pass") return !is_among(value, {"forward", "backward", "fwd", "bwd", "both", "all"});
    if (name == "--key") return true;
  }
  return (name == "--token") ||
         (has_a_part({"key", "keys", "token", "sig", "signature"}) && looks_random(value));
}

/// Follows a command's words, and tells when a word is the secret value of the flag before it.
class FlagFollower {
 public:
  [[nodiscard]] bool announces_secret(std::string_view value) const {
    if (value.starts_with("--")) return false;
    // What a short flag means depends on the program.
    if (program_ == "curl" && is_among(last_, {"-u", "--user", "-U", "--proxy-user"})) return true;
    if (is_among(program_, {"sshpass", "login"}) && last_ == "-p") return true;
    // Some flags take several keys.
    if (last_ == "login" || follows_a_secret_)
      return looks_random(value) && std::ranges::all_of(value, is_in_a_name);
    return (last_.starts_with('-') || last_ == "Bearer") && is_secret(last_, value);
  }

  /// Whether the next word is a line of shell, as after sh -c and bash -lc.
  [[nodiscard]] bool announces_shell() const {
    return last_ == "--wrap" || (last_.starts_with('-') && last_.size() <= 4 && last_.ends_with('c'));
  }

  /// Whether the secret is attached to its flag, as in curl -uana:X.
  [[nodiscard]] bool is_glued_to_a_secret(std::string_view word) const {
    return program_ == "curl" && word.starts_with("-u") && word.size() > 2;
  }

  void pass(std::string_view word) {
    follows_a_secret_ = !word.starts_with('-') && announces_secret(word);
    // Only the first -p after sshpass is its own.
    if (last_ == "-p") program_.clear();
    if (auto name = program_name(word); is_among(name, {"curl", "sshpass", "login"}))
      program_ = std::move(name);
    last_ = std::ranges::all_of(word, is_in_a_name) ? word : "";
  }

 private:
  std::string program_;
  std::string last_;
  bool follows_a_secret_ = false;
};

/// Copies a line of shell, which may have JSON, headers and URLs inside its quotes.
class LineMasker {
 public:
  explicit LineMasker(std::string_view line) : line_(line) {}

  std::string mask() && {
    while (at_ < line_.size()) is_in_a_name(line_[at_]) ? take_name() : copy_to(at_ + 1);
    return std::move(result_);
  }

 private:
  struct Range {
    std::size_t first, end;
  };

  [[nodiscard]] char char_at(std::size_t at) const { return at < line_.size() ? line_[at] : '\0'; }
  [[nodiscard]] std::string_view text_of(Range range) const {
    return line_.substr(range.first, range.end - range.first);
  }
  [[nodiscard]] std::size_t find_any(std::string_view chars, std::size_t from) const {
    return std::min(line_.find_first_of(chars, from), line_.size());
  }
  [[nodiscard]] std::size_t skip_blanks(std::size_t from) const {
    while (char_at(from) == ' ' || char_at(from) == '\t' || line_.substr(from).starts_with("\\\n"))
      from += line_[from] == '\\' ? 2U : 1U;
    return from;
  }
  /// The length of the quote mark at `at`, or 0. Inside other quotes, a quote mark takes several characters.
  [[nodiscard]] std::size_t quote_length(std::size_t at) const {
    for (const std::string_view quote : {R"('"'"')", R"('\'')", R"(\")", R"(\')", "\"", "'"})
      if (line_.substr(std::min(at, line_.size())).starts_with(quote)) return quote.size();
    return 0;
  }
  [[nodiscard]] std::size_t find_closing(std::string_view quote, std::size_t from) const {
    while (from < line_.size() && !line_.substr(from).starts_with(quote))
      from += line_[from] == '\\' && quote == "\"" ? 2U : 1U;
    return std::min(from, line_.size());
  }

  void copy_to(std::size_t end) {
    for (; at_ < end; ++at_) {
      const char c = line_[at_];
      if (is_quote(c) && (at_ == 0 || line_[at_ - 1] != '\\') && (quote_ == 0 || quote_ == c))
        quote_ = quote_ == 0 ? c : '\0';
      result_ += c;
    }
  }

  void hide(Range range) {
    copy_to(range.first);
    result_ += stars;
    at_ = range.end;
  }

  /// What is inside the quotes that open at `from`, or else the word of shell that starts there.
  [[nodiscard]] Range value_at(std::size_t from) const {
    if (const auto length = quote_length(from); length > 0)
      return {from + length, find_closing(line_.substr(from, length), from + length)};
    std::size_t end = from;
    for (; end < line_.size() && line_[end] != quote_ && !ends_a_word(line_[end]); ++end) {
      if (line_[end] == '\\') {
        ++end;
      } else if (is_quote(line_[end])) {
        end = find_closing(line_.substr(end, 1), end + 1);
      }
    }
    return {from, std::min(end, line_.size())};
  }

  /// The range from `from` to the end of the enclosing quotes, or else of the line.
  [[nodiscard]] Range rest_from(std::size_t from) const {
    return {from, quote_ != 0 ? find_closing({&quote_, 1}, from) : find_any("\n", from)};
  }

  void take_name() {
    const std::size_t first = at_;
    std::size_t end = first;
    while (is_in_a_name(char_at(end))) ++end;
    const std::string_view name = text_of({first, end});
    if (is_a_known_key(name)) return hide({first, end});
    if (flags_.is_glued_to_a_secret(name)) return hide(value_at(first + 2));
    copy_to(end);
    flags_.pass(name);
    if (line_.substr(end).starts_with("://")) return take_authority(end + 3);

    const std::size_t closed = end + quote_length(end);
    const std::size_t next = skip_blanks(closed);
    const std::size_t sign = skip_blanks(char_at(closed) == ']' ? closed + 1 : closed);
    if (char_at(closed) == ':' && closed > end) {  // "api_key": "X"
      const std::size_t from = skip_blanks(closed + 1);
      const Range bare =
          char_at(from) == '[' ? Range{from + 1, find_any("]", from)} : Range{from, find_any(",} \n", from)};
      hide_if_secret(name, quote_length(from) > 0 ? value_at(from) : bare);
    } else if (char_at(end) == ':') {  // Authorization: Bearer X
      std::size_t from = skip_blanks(end + 1);
      const std::size_t scheme = find_any(" ", from);
      if (is_among(lower_case(text_of({from, scheme})), {"bearer", "basic", "token"}))
        from = skip_blanks(scheme);
      hide_if_secret(name, quote_length(from) > 0 ? value_at(from) : rest_from(from));
    } else if (char_at(end) == '=') {
      take_assignment({first, end});
    } else if (char_at(sign) == '=' && quote_length(skip_blanks(sign + 1)) > 0) {  // environ["TOKEN"] = "X"
      hide_if_secret(name, value_at(skip_blanks(sign + 1)));
    } else if (next > closed) {
      copy_to(closed);
      if (const Range value = value_at(next);
          value.end > value.first && flags_.announces_secret(text_of(value)))
        hide(value);
    }
  }

  void take_assignment(Range name) {
    const char before = name.first > 0 ? line_[name.first - 1] : ' ';
    const std::size_t from = name.end + 1;
    const bool is_quoted = quote_length(from) > 0;
    Range value = before == quote_ && !is_quoted ? rest_from(from) : value_at(from);
    // In a list such as --export=ALL,A=1,B=2, the next assignment ends the value.
    if (const auto next = text_of(value).find('=');
        before == ',' && !is_quoted && next != std::string_view::npos)
      value.end = from + std::min(text_of(value).rfind(',', next), value.end - from);
    const std::string lower = lower_case(text_of(name));
    const bool signs_a_url =
        (before == '?' || before == '&') && (is_among(lower, {"key", "sig"}) || lower.ends_with("signature"));
    signs_a_url ? hide(value) : hide_if_secret(text_of(name), value);
  }

  void hide_if_secret(std::string_view name, Range value) {
    if (is_secret(name, text_of(value))) hide(value);
  }

  void take_authority(std::size_t from) {
    const std::string_view url = text_of({from, std::min(find_any(" \t\n", from), rest_from(from).end)});
    std::string_view host = url.substr(0, url.find('/'));
    // People leave a slash in a password as it is. What follows the colon is then no port.
    if (const auto colon = host.find(':'); colon != std::string_view::npos && !host.starts_with('[') &&
                                           host.find('@') == std::string_view::npos &&
                                           !std::ranges::all_of(host.substr(colon + 1), is_digit))
      host = url;
    const auto sign = host.rfind('@');
    if (sign == std::string_view::npos) return;
    const std::string_view user = host.substr(0, std::min(sign, host.find(':')));
    if (looks_random(user)) {
      hide({from, from + sign});
    } else if (user.size() < sign) {
      hide({from + user.size() + 1, from + sign});
    }
  }

  std::string_view line_;
  std::size_t at_ = 0;
  /// The quote that is open at `at_`.
  char quote_ = 0;
  FlagFollower flags_;
  std::string result_;
};

}  // namespace

std::string masked_line(std::string_view line) { return LineMasker{line}.mask(); }

std::vector<std::string> masked(std::vector<std::string> words) {
  FlagFollower flags;
  for (std::string& word : words) {
    const auto name = std::string_view{word}.substr(0, word.find('='));
    // The shell has taken the quotes away, so a value goes on to the end of its word.
    const bool assigns_a_secret = name.size() < word.size() && std::ranges::all_of(name, is_in_a_name) &&
                                  !flags.announces_shell() && is_secret(name, word.substr(name.size() + 1));
    std::string shown = flags.announces_secret(word)       ? std::string{stars}
                        : flags.is_glued_to_a_secret(word) ? "-u" + std::string{stars}
                        : assigns_a_secret                 ? std::string{name} + '=' + std::string{stars}
                                                           : masked_line(word);
    flags.pass(word);
    word = std::move(shown);
  }
  return words;
}

std::string program_name(std::string_view command) {
  const auto path = command.substr(0, command.find(' '));
  return std::string{path.substr(path.rfind('/') + 1)};
}

}  // namespace gputare
