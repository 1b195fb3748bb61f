#pragma once

#include <string>

#include "base/os/child_process.hpp"
#include "base/result.hpp"
#include "commands/monitor/options.hpp"

namespace gputare::monitor {

/// The handle on gputare-monitor, which serves the last page that it was given, and ends when its link
/// closes.
class WebServer {
 public:
  static Result<WebServer> start(const ListenAddress& address);

  /// Sends a page without waiting. A server that has not yet taken the last page does not get this one.
  void publish(std::string page, Seconds good_for);
  /// Returns an error once the server has ended.
  Result<> step();

  [[nodiscard]] pollfd interest() const { return process_.link.interest(); }
  /// The page's address, with the port that the server really has.
  [[nodiscard]] const std::string& url() const { return url_; }
  /// Ends the server, and returns when the port is free again.
  void stop();

 private:
  WebServer(HelperProcess process, std::string url) : process_(std::move(process)), url_(std::move(url)) {}

  HelperProcess process_;
  std::string url_;
};

}  // namespace gputare::monitor
