#pragma once

#include <string_view>

#include "output/style.hpp"

// A stream that is closed or full loses the text and nothing else: the restore and the exit code go on.

namespace gputare {

/// Data, on standard output. False if it could not be written.
bool print(std::string_view text);
Style output_style();

/// Messages, on standard error. Where nobody reads it they wait, until a signal asks us to end.
void print_message(std::string_view text);
void print_message(const Error& error);
void warn(const Error& warning);
/// A short message would not have to wait.
bool can_print_message();
Style message_style();

}  // namespace gputare
