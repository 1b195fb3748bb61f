#include "output/files/own_files.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"
#include "record/codec/reader.hpp"
#include "record/model/outcome.hpp"

namespace gputare::output {
namespace {

constexpr std::size_t telling_start = 16384;

/// How the files of a flag start, and what follows that no other program writes.
struct Signature {
  std::string_view flag;
  std::string_view start;
  std::string_view mark;
};

constexpr std::array signatures{
    Signature{"--html", "<!doctype html>\n", " - gputare "},
    Signature{"--markdown", "## ✅ gputare "},
    Signature{"--markdown", "## ❌ gputare "},
    Signature{"--markdown", "## ⚠️ gputare "},
    Signature{"--markdown", "## gputare run: "},
    Signature{"--markdown", "## gputare report: "},
    Signature{"--markdown", "## gputare compare: "},
    Signature{"--markdown", "## gputare sweep: "},
    Signature{"--markdown", "## gputare validate: "},
    Signature{"--junit", "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"gputare "},
    Signature{"--csv", "timestamp,gpu,", ",elapsed_seconds,phase,node,uuid,run_id\n"},
    Signature{"--csv", "record,side,command,round,use,verdict,"},
    Signature{"--csv", "", ",held,limited_by,runs,"},
    Signature{"--trace", "{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,"},
    Signature{"--trace", "{\"traceEvents\":[\n]"},
    Signature{"--export-json", "{\n  \"generator\": \"gputare\""},
    Signature{"--log-file", "Validating ", " field"},
    Signature{"--log-file", "gputare: "},
    Signature{"--textfile", "# HELP gputare_"},
};

// Scripts pass a summary through jq, and one that is cut down to its verdict is as stale as a whole one.
bool is_a_summary(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return text.starts_with(R"({"schema":1,"outcome":")") ||
         std::ranges::any_of(names(Verdict{}), [&](const auto& verdict) {
           return text == fmt::format(R"({{"verdict":"{}"}})", verdict.name);
         });
}

bool is_our_env_file(std::string_view text) {
  return text.find("export GPUTARE_RUN_ID=") != std::string_view::npos &&
         std::ranges::all_of(split(trim(text), '\n'), [](std::string_view line) {
           return line.starts_with("export GPUTARE_") ||
                  line.find("_VISIBLE_DEVICES") != std::string_view::npos ||
                  line.find("_DEVICE_ORD") != std::string_view::npos;
         });
}

/// The state of each output before the run, by path.
std::map<Path, struct stat>& noted_states() {
  static std::map<Path, struct stat> states;
  return states;
}

/// gputare gives a plain file a new inode each time, so a file that has grown in place was written by another
/// program.
bool was_appended_to(const Path& file) {
  const auto noted = noted_states().find(file);
  struct stat now{};
  return noted != noted_states().end() && ::lstat(file.c_str(), &now) == 0 && S_ISREG(now.st_mode) &&
         now.st_ino == noted->second.st_ino && now.st_size > noted->second.st_size &&
         noted->second.st_size > 0;
}

bool has_ours_beside_it(const Output& output, const Path& file) {
  return file_exists(beside(file)) && may_replace({output.flag, beside(file)});
}

}  // namespace

bool may_replace(const Output& output) {
  std::error_code absent;
  // A folder is left to the attempt to write, whose error says more.
  if (!output.file || is_stream(*output.file) || !std::filesystem::is_regular_file(*output.file, absent) ||
      std::filesystem::is_empty(*output.file, absent))
    return true;
  if (output.flag == "--record") return is_only_a_record(*output.file);
  const std::string text = read_file(*output.file, telling_start).value_or("");
  if (output.flag == "--summary") return is_a_summary(text);
  if (output.flag == "--env-file") return is_our_env_file(text);
  return std::ranges::any_of(signatures, [&](const Signature& each) {
    return each.flag == output.flag && text.starts_with(each.start) &&
           text.find(each.mark) != std::string::npos;
  });
}

Path beside(const Path& file) { return with_tag(file, "gputare"); }

void note_state(const Output& output) {
  if (struct stat state{}; output.file && ::lstat(output.file->c_str(), &state) == 0)
    noted_states()[*output.file] = state;
}

Path place_of(const Output& output) {
  Path file = output.file.value_or("");
  std::error_code absent;
  // A file that the benchmark has appended to still starts as gputare's. A record is recognised by its last
  // line instead.
  const bool was_the_commands = output.flag != "--record" && std::filesystem::is_regular_file(file, absent) &&
                                !std::filesystem::is_empty(file, absent) && has_ours_beside_it(output, file);
  return !may_replace(output) || was_appended_to(file) || was_the_commands ? beside(file) : file;
}

Result<> check_replaceable(const Output& output) {
  if (!output.file || may_replace(output)) return {};
  const Path& file = *output.file;
  if (has_ours_beside_it(output, file)) return {};
  if (is_only_a_record(file))
    return fail(fmt::format("{} would overwrite the record {}", output.flag, file.native()),
                fmt::format("give {} a file of its own, and name the record after it", output.flag));
  // With a flag's value forgotten, or its shell variable empty, the next word is the benchmark.
  if (const auto start = read_file(file, 4).value_or(""); start.starts_with("#!") || start == "\177ELF")
    return fail(fmt::format("{} would overwrite the program {}", output.flag, file.native()),
                "name another file");
  return fail(fmt::format("{} would overwrite {}, which gputare did not write for that flag", output.flag,
                          file.native()),
              "name another file, or remove this one first");
}

}  // namespace gputare::output
