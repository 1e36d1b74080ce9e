#pragma once

#include <string>
#include <vector>

#include "penstock/config/config.hpp"

// Each command returns its exit status. main() prints a config::Error and exits 2, and any other
// exception and exits 1.
namespace penstock::cli {

struct Source {
  std::string file;
  config::Flags flags;
};

int run(const Source& source);
int check(const Source& source);
/// Asks the admin listener whether the proxy is alive: the container's health check.
int health(const Source& source);
int limits(const Source& source);

struct ExplainOptions {
  std::string method;
  std::string url;
  std::vector<std::string> headers;
  std::string ip;
  std::string body;
};
int explain(const Source& source, const ExplainOptions& options);

struct SimulateOptions {
  std::vector<std::string> logs;
  bool json = false;
  bool decisions = false;
  std::string html;
};
int simulate(const Source& source, const SimulateOptions& options);

struct SuggestOptions {
  std::vector<std::string> logs;
};
int suggest(const SuggestOptions& options);

}  // namespace penstock::cli
