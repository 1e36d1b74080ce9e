#include <fmt/format.h>

#include <stdexcept>

#include "penstock/cli/commands.hpp"
#include "penstock/http/simple.hpp"

namespace penstock::cli {

namespace {

constexpr Micros timeout = std::chrono::seconds(3);

HostPort reachable(HostPort address) {
  if (address.host == "0.0.0.0") address.host = "127.0.0.1";
  if (address.host == "::") address.host = "::1";
  return address;
}

/// A proxy that refused a changed file runs on with the old one, and must not count as dead for that.
config::Settings settings_of(const Source& source) {
  try {
    return config::load(source.file, source.flags).settings;
  } catch (const config::Error& faults) {
    fmt::print(stderr, "{}\n", faults.what());
  }
  const std::string& given = source.flags.admin_listen;
  const config::Flags flags{.upstream = "http://localhost",
                            .rate = "1/s",
                            .admin_listen = given.empty() ? "127.0.0.1:9090" : given};
  return config::load("", flags).settings;
}

}  // namespace

int health(const Source& source) {
  const config::Settings settings = settings_of(source);
  const HostPort address = reachable(settings.admin.listen.value_or(settings.listeners.front().address));
  net::Loop loop;
  const auto require = [&](const auto& result) {
    if (!result)
      throw std::runtime_error(fmt::format("{} is not healthy: {}", address.text(), result.error().cause));
  };
  if (settings.admin.listen) {
    require(loop.run(http::fetch(loop, "http://" + address.text() + "/healthz", {.timeout = timeout})));
  } else {
    // A request would be counted and forwarded.
    require(loop.run(net::dial(loop, address, nullptr, timeout)));
  }
  fmt::print("healthy\n");
  return 0;
}

}  // namespace penstock::cli
