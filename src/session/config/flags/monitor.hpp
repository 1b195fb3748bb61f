#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/os/files.hpp"
#include "base/time.hpp"

namespace gputare {

struct Option;

struct ListenAddress {
  std::string host = "127.0.0.1";
  /// dcgm-exporter's, so that scrape settings can stay. 0 takes any that is free.
  int port = 9400;
};

struct MonitorOptions {
  std::optional<ListenAddress> listen;
  std::optional<Path> textfile;
  Seconds refresh = 2s;
  bool dcgm_names = false;
  bool once = false;
};

std::span<const Option> monitor_flags();

}  // namespace gputare
