#pragma once

// What `gputare monitor` sends to gputare-monitor, its HTTP server. The server gets the link as its standard
// input and the listening socket as its standard output.
//
// A message is one line: for how many milliseconds the page may be served, a separator, and the page with a
// separator for each newline. A page holds no control character but newlines.

namespace gputare::monitor {

constexpr const char* server_program = "gputare-monitor";
constexpr char page_separator = '\x1e';

}  // namespace gputare::monitor
