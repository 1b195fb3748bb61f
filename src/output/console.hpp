#pragma once

#include <string_view>

#include "output/style.hpp"

// If a stream is closed or full, only the text is lost. Settings are still restored, and the exit code
// stands.

namespace gputare {

/// Writes data to standard output. Returns false if it could not be written.
bool print(std::string_view text);
Style output_style();

/// Writes a message to standard error. If nobody reads the stream this waits, until a signal asks gputare to
/// end.
void print_message(std::string_view text);
void print_message(const Error& error);
void warn(const Error& warning);
/// Whether a short message could be written now without waiting.
bool can_print_message();
Style message_style();

}  // namespace gputare
