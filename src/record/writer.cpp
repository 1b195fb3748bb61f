#include "record/writer.hpp"

#include <fmt/format.h>

#include <array>
#include <ctime>

#include "record/codec.hpp"
#include "record/folders.hpp"

namespace gputare {
namespace {

std::string utc_stamp() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", ::gmtime_r(&now, &parts))};
}

}  // namespace

Result<RecordWriter> RecordWriter::create(const Path& file) {
  auto fd = open_for_output(file);
  if (fd) return RecordWriter{file, std::move(*fd)};
  return fail(fmt::format("cannot write the record {}: {}", file.native(), fd.error().text()),
              "name another file with --record");
}

Result<RecordWriter> RecordWriter::create_by_default(std::string_view run_id) {
  const auto name = fmt::format("{}-{}{}", utc_stamp(), run_id.substr(0, 8), record_extension);
  std::optional<Error> first_error;
  for (const auto& folder : default_record_folders()) {
    auto writer = create(folder / name);
    if (writer) return writer;
    if (!first_error) first_error = writer.error();
  }
  return fail(*first_error);
}

void RecordWriter::append(const Event& event) {
  if (failure_) return;
  if (const auto written = write_all(file_.get(), encode(event) + '\n'); !written) failure_ = written.error();
}

}  // namespace gputare
