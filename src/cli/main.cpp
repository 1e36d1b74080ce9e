#include <CLI/CLI.hpp>
#include <iostream>

#include "penstock/cli/commands.hpp"

namespace {

using namespace penstock;

constexpr int bad_input = 2;

constexpr auto examples = R"(Examples:
  penstock run --upstream http://127.0.0.1:3000 --rate 100/min
  penstock check -c penstock.yaml
  penstock run -c penstock.yaml
  penstock suggest access.log > penstock.yaml
  penstock simulate -c penstock.yaml access.log

`penstock COMMAND --help` lists a command's options.)";

CLI::Option* add_file(CLI::App& command, cli::Source& source) {
  return command.add_option("-c,--config", source.file, "The configuration, in YAML")->type_name("FILE");
}

void add_flags(CLI::App& command, config::Flags& flags) {
  const auto add = [&](const std::string& name, std::string& value, const char* type, const char* help) {
    std::string variable = "PENSTOCK_";
    for (const char c : name) variable += c == '-' ? '_' : static_cast<char>(std::toupper(c));
    command.add_option("--" + name, value, help)
        ->type_name(type)
        ->envname(variable)
        ->group("Settings, which override the file");
  };
  add("upstream", flags.upstream, "URL", "The backend, such as http://127.0.0.1:3000");
  add("rate", flags.rate, "N/PERIOD", "A limit by client address on every request, such as 100/min");
  add("listen", flags.listen, "ADDR", "Where to serve; by default 0.0.0.0:8080");
  add("redis", flags.redis, "URL", "Share counters through Redis, such as redis://127.0.0.1:6379");
  add("trusted-proxies", flags.trusted_proxies, "CIDR,...", "Peers whose X-Forwarded-For is believed");
  add("threads", flags.threads, "N", "By default, the CPUs that this process may use");
  add("log-level", flags.log_level, "LEVEL", "debug, info, warn or error");
  add("access-log", flags.access_log, "PATH", "off, stdout or a file");
  add("admin-listen", flags.admin_listen, "ADDR",
      "Where to serve health, metrics, the API and the dashboard");
  add("admin-token", flags.admin_token, "TOKEN", "Turns the admin API on");
}

int dispatch(int argc, char** argv) {
  CLI::App app("Penstock is a rate-limiting reverse proxy, exact across a fleet.", "penstock");
  app.set_version_flag("--version", "penstock " PENSTOCK_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);

  int status = 0;
  cli::Source source;
  const auto add_command = [&](const char* name, const char* help, std::function<int()> action) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&status, act = std::move(action)] { status = act(); });
  };
  const auto add_configured = [&](const char* name, const char* help,
                                  std::function<int()> action) -> CLI::App& {
    CLI::App& command = add_command(name, help, std::move(action));
    add_file(command, source);
    add_flags(command, source.flags);
    return command;
  };

  add_configured("run", "Serve. SIGHUP reloads; SIGTERM drains and exits", [&] { return cli::run(source); });
  add_configured("check", "Report every fault of a configuration", [&] { return cli::check(source); });

  cli::ExplainOptions request;
  CLI::App& explain = add_configured("explain", "Show the route, identity, plan and limits of one request",
                                     [&] { return cli::explain(source, request); });
  explain.add_option("METHOD", request.method, "Such as GET")->required();
  explain.add_option("URL", request.url, "A URL or a path")->required();
  explain.add_option("-H,--header", request.headers, "A header line; may be repeated")
      ->type_name("'Name: value'")
      ->allow_extra_args(false);
  explain.add_option("--ip", request.ip, "The peer's address")->type_name("ADDR");
  explain.add_option("-d,--data", request.body, "The request's body");

  add_configured("limits", "Print the limits per endpoint and plan as Markdown",
                 [&] { return cli::limits(source); });

  constexpr auto logs_help =
      "Access logs of nginx, Apache or Penstock, plain or gzipped; - is standard input";
  cli::SimulateOptions replay;
  CLI::App& simulate = add_configured("simulate", "Replay access logs and show who would be refused",
                                      [&] { return cli::simulate(source, replay); });
  simulate.add_option("LOG", replay.logs, logs_help)->required();
  CLI::Option* const json = simulate.add_flag("--json", replay.json, "Print the report as one JSON object");
  simulate.add_flag("--decisions", replay.decisions, "Print a JSON line per request")->excludes(json);
  simulate.add_option("--html", replay.html, "Write a page with charts")->type_name("FILE");

  cli::SuggestOptions traffic;
  add_command("suggest", "Propose limits from access logs, as a configuration",
              [&] { return cli::suggest(traffic); })
      .add_option("LOG", traffic.logs, logs_help)
      ->required();

  add_configured("health", "Exit 0 if the running proxy's admin listener answers",
                 [&] { return cli::health(source); });
  app.footer(examples);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : bad_input;
  }
  if (!app.get_subcommands().empty()) return status;
  std::cerr << app.help();
  return bad_input;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const config::Error& error) {
    std::cerr << error.what() << '\n';
    return bad_input;
  } catch (const std::exception& error) {
    std::cerr << "penstock: " << error.what() << '\n';
    return 1;
  }
}
