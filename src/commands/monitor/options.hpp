#pragma once

#include <optional>
#include <string>

#include "session/config/options.hpp"

namespace gputare {

struct ListenAddress {
  std::string host = "127.0.0.1";
  /// The default is dcgm-exporter's port, so that scrape settings can stay. 0 takes any free port.
  int port = 9400;
};

struct MonitorOptions : Options {
  std::optional<ListenAddress> listen;
  std::optional<Path> textfile;
  Seconds refresh = 2s;
  bool dcgm_names = false;
  bool once = false;
};

}  // namespace gputare
