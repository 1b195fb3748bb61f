#include "record/writer.hpp"

#include <fmt/format.h>

#include "record/codec.hpp"
#include "record/folders.hpp"

namespace gputare {

Result<RecordWriter> RecordWriter::create(const Path& file) {
  auto fd = open_for_output(file);
  if (fd) return RecordWriter{file, std::move(*fd)};
  return fail(fmt::format("cannot write the record {}: {}", file.native(), fd.error().text()),
              "name another file with --record");
}

Result<RecordWriter> RecordWriter::create_by_default(std::string_view run_id) {
  const auto name = dated_name(run_id) + std::string{record_extension};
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
