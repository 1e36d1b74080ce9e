#include <fmt/format.h>

#include <stdexcept>

#include "penstock/cli/commands.hpp"
#include "penstock/http/simple.hpp"

namespace penstock::cli {

int health(const Source& source) {
  auto address = config::load(source.file, source.flags).settings.admin.listen;
  if (!address) throw std::runtime_error("there is no admin listener to ask; set admin.listen");
  if (address->host == "0.0.0.0") address->host = "127.0.0.1";
  if (address->host == "::") address->host = "::1";

  const std::string url = fmt::format("http://{}/healthz", address->text());
  net::Loop loop;
  const auto answer = loop.run(http::fetch(loop, url, {.timeout = std::chrono::seconds(3)}));
  if (!answer.value) throw std::runtime_error(fmt::format("{}: {}", url, answer.failure));
  if (answer.value->status != 200) {
    throw std::runtime_error(fmt::format("{} answered {}", url, answer.value->status));
  }
  fmt::print("healthy\n");
  return 0;
}

}  // namespace penstock::cli
