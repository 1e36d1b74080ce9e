#include <boost/url/parse.hpp>
#include <boost/url/url_view.hpp>

#include "penstock/base/text.hpp"
#include "sections.hpp"

namespace penstock::config {
namespace {

constexpr auto npos = std::string_view::npos;

struct Url {
  bool tls = false;
  HostPort address;
  std::string user;
  std::string password;
  std::string path;  ///< Without slashes at its ends.
};

/// `scheme`, or `scheme` and an s for TLS. Port zero: none was given.
std::optional<Url> parse_url(std::string_view text, const std::string& scheme) {
  const auto url = boost::urls::parse_uri(text);
  if (!url || url->encoded_host().empty() || url->has_query() || url->has_fragment()) return std::nullopt;
  const std::string written = lowercase(std::string(url->scheme()));
  if ((written != scheme && written != scheme + 's') || (url->has_port() && url->port_number() == 0))
    return std::nullopt;
  const std::string host = url->host_address();
  if (printable(host) != host || host.find_first_of(" ,;") != npos) return std::nullopt;
  return Url{written != scheme,
             {host, url->port_number()},
             url->user(),
             url->password(),
             std::string(trim(url->path(), "/"))};
}

UpstreamServer parse_server(std::string_view text) {
  auto url = parse_url(text, "http");
  if (!url)
    throw std::invalid_argument(
        "this is not a server's URL; write http://HOST[:PORT] or https://HOST[:PORT]");
  if (!url->path.empty() || !url->user.empty() || !url->password.empty()) {
    throw std::invalid_argument(
        "an upstream's URL has no path or user, since requests go there unchanged; write http://HOST[:PORT]");
  }
  if (url->address.port == 0) url->address.port = url->tls ? 443 : 80;
  return {url->address, url->tls};
}

/// A URL, or `HOST:PORT` alone.
std::optional<RedisServer> read_redis_server(const Item& item, std::uint16_t default_port) {
  return item.parsed([&](std::string_view text) {
    auto url = parse_url(text.contains("://") ? std::string(text) : fmt::format("redis://{}", text), "redis");
    const auto database = url && !url->path.empty() ? parse_number<std::uint16_t>(url->path) : 0;
    if (!url || !database) {
      throw std::invalid_argument(
          "this is not a Redis URL; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], or rediss:// "
          "for TLS, and percent-encode any @, /, ?, # or % in the password");
    }
    if (url->address.port == 0) url->address.port = default_port;
    // As for redis-cli, one word before the @ is the password.
    if (url->password.empty() && !text.contains(":@")) std::swap(url->user, url->password);
    return RedisServer{url->address, url->tls, url->user, url->password, *database};
  });
}

std::vector<RedisServer> read_redis_servers(const Item& list, std::uint16_t default_port) {
  std::vector<RedisServer> servers;
  for (const Item& item : list.filled_list("at least one server")) {
    const auto server = read_redis_server(item, default_port);
    if (server && server->database != 0)
      item.fault("a Cluster node or a sentinel has no databases; leave the number out");
    if (server) servers.push_back(*server);
  }
  return servers;
}

TlsOptions read_tls(const Item& item, Draft& draft) {
  TlsOptions tls;
  if (!item.section({"verify", "ca", "server_name", "cert", "key"})) return tls;
  assign(tls.verify, item["verify"].boolean());
  assign(tls.ca, read_authority(item["ca"], draft));
  assign(tls.server_name, item["server_name"].text());
  if (item["cert"] || item["key"]) tls.client = read_certificate(item, draft);
  return tls;
}

void read_sentinel(const Item& item, Store& store) {
  item.section({"name", "addresses", "user", "password", "db", "tls", "sentinel_user", "sentinel_password"});
  assign(store.sentinel_name, item.require("name", "mymaster").text());
  store.servers = read_redis_servers(item.require("addresses", "[\"HOST:26379\"]"), 26379);
  assign(store.primary.user, item["user"].text());
  assign(store.primary.password, item["password"].text());
  assign(store.primary.database, item["db"].number(0, 65535));
  store.primary.tls = item["tls"].boolean().value_or(std::ranges::any_of(store.servers, &RedisServer::tls));
  for (RedisServer& sentinel : store.servers) {
    sentinel.tls |= store.primary.tls;
    assign(sentinel.user, item["sentinel_user"].text());
    assign(sentinel.password, item["sentinel_password"].text());
  }
}

void read_host(const Item& item, Upstream& upstream) {
  const auto host = item.text();
  if (!host) return;
  upstream.host = *host == "client"   ? Upstream::Host::client
                  : *host == "server" ? Upstream::Host::server
                                      : Upstream::Host::fixed;
  if (upstream.host != Upstream::Host::fixed) return;
  upstream.fixed_host = *host;
  if (host->find_first_of("/@") != npos || !parse_url("http://" + *host, "http")) {
    item.fault("\"{}\" is not a host; write client, server, or a name such as api.example.com", *host);
  }
}

Upstream read_upstream(const Item& item, Draft& draft) {
  Upstream upstream{.name = item.key()};
  const Item servers = item.is_map() ? item.require("servers", "[\"http://HOST:PORT\"]") : item;
  for (const Item& url : servers.filled_list("a URL, or a list of them")) {
    if (const auto server = url.parsed(parse_server)) upstream.servers.push_back(*server);
  }
  if (!item.is_map()) return upstream;
  item.section({"servers", "max_in_flight", "connect_timeout", "timeout", "host", "tls"});
  assign(upstream.max_in_flight, item["max_in_flight"].number(1));
  assign(upstream.connect_timeout, item["connect_timeout"].duration());
  assign(upstream.timeout, item["timeout"].duration());
  read_host(item["host"], upstream);
  upstream.tls = read_tls(item["tls"], draft);
  if (item["tls"] && !upstream.servers.empty() &&
      std::ranges::none_of(upstream.servers, &UpstreamServer::tls)) {
    item["tls"].key_fault("tls has no effect on http:// servers; write https://, or remove it");
  }
  return upstream;
}

}  // namespace

std::optional<HostPort> read_listen_address(const Item& item, std::string_view default_host) {
  return item.parsed([&](std::string_view text) {
    const auto colon = text.rfind(':');
    const auto written = colon == npos ? std::string_view() : text.substr(0, colon);
    const auto host = written.empty()                 ? default_host
                      : iequals(written, "localhost") ? "127.0.0.1"
                                                      : trim(written, "[]");
    const auto port = parse_number<std::uint16_t>(text.substr(colon + 1));
    if (!port || !Address::parse(host) || (host.contains(':') && !written.starts_with('['))) {
      throw std::invalid_argument(fmt::format(
          "\"{}\" is not an IP address and a port; write 0.0.0.0:8080, 127.0.0.1:8080 or \"[::]:8080\"",
          text));
    }
    return HostPort{std::string(host), *port};
  });
}

void read_listeners(const Item& listen, Draft& draft) {
  auto& listeners = draft.config.settings.listeners;
  if (!listen) listeners.push_back({.address = {"0.0.0.0", 8080}});
  for (const Item& item : listen.filled_list("an address such as 0.0.0.0:8080")) {
    if (item.is_map()) item.section({"address", "tls", "proxy_protocol"});
    Listener listener;
    assign(listener.address,
           read_listen_address(item.is_map() ? item.require("address", "0.0.0.0:8080") : item, "0.0.0.0"));
    for (const Item& tls : item["tls"].filled_list("{cert: cert.pem, key: key.pem}")) {
      tls.section({"cert", "key"});
      listener.certificates.push_back(read_certificate(tls, draft));
    }
    assign(listener.proxy_protocol, item["proxy_protocol"].boolean());
    if (listener.proxy_protocol && draft.definition.trusted_proxies.empty()) {
      item["proxy_protocol"].key_fault(
          "the PROXY protocol is believed only from trusted peers; list the load balancer in "
          "trusted_proxies");
    }
    if (listener.address.port != 0 &&
        std::ranges::contains(listeners, listener.address, &Listener::address)) {
      item.fault("{} is listed twice; give each listener its own port", listener.address.text());
    }
    listeners.push_back(std::move(listener));
  }
}

std::optional<limit::OnFailure> read_on_failure(const Item& item) {
  return item.choice<limit::OnFailure>({"local", "allow", "deny"});
}

void read_store(const Item& item, Draft& draft) {
  if (!item.section(
          {"redis", "cluster", "sentinel", "tls", "prefix", "secret", "timeout", "lease", "on_failure"}))
    return;
  Store& store = draft.config.settings.store;
  if (const Item chosen = item.one_of({"redis", "cluster", "sentinel"}); !chosen) {
    store.kind = Store::Kind::memory;
  } else if (chosen.key() == "redis") {
    store.kind = Store::Kind::redis;
    if (const auto server = read_redis_server(chosen, 6379)) store.servers = {*server};
  } else if (chosen.key() == "cluster") {
    store.kind = Store::Kind::cluster;
    store.servers = read_redis_servers(chosen, 6379);
  } else {
    store.kind = Store::Kind::sentinel;
    read_sentinel(chosen, store);
  }
  store.tls = read_tls(item["tls"], draft);
  if (item["tls"] && !store.servers.empty() && std::ranges::none_of(store.servers, &RedisServer::tls)) {
    item["tls"].key_fault("tls has no effect on redis://; write rediss://, or tls: true under sentinel");
  }
  assign(store.prefix, item["prefix"].text());
  if (store.prefix.find_first_of("{}*?[]\\ ") != npos) {
    item["prefix"].fault(
        "a brace, a space or a wildcard would change what the keys mean to Redis; write a prefix such as "
        "penstock or shop:limits");
  }
  if (const auto secret = item["secret"].text()) draft.definition.digester = policy::Digester(*secret);
  assign(store.timeout, item["timeout"].duration());
  assign(store.lease, item["lease"].duration(std::chrono::milliseconds(100)));
  assign(store.on_failure, read_on_failure(item["on_failure"]));
}

void read_upstreams(const Item& upstreams, Draft& draft) {
  for (const Item& item : upstreams.entries()) {
    item.check_name(item.key());
    draft.upstream_names.push_back(item.key());
    draft.config.settings.upstreams.push_back(read_upstream(item, draft));
  }
}

std::optional<std::uint32_t> read_upstream_choice(const Item& item, Draft& draft) {
  if (item.is_map() || item.is_list()) {
    item.fault(
        "upstream is one name or URL; put servers and settings under upstreams: {{NAME: ...}}, and write "
        "that name here");
    return std::nullopt;
  }
  const auto text = item.text();
  if (!text) return std::nullopt;
  if (text->find_first_of(":/") == npos && !draft.upstream_names.empty())
    return item.names("upstream", draft.upstream_names);
  auto& upstreams = draft.config.settings.upstreams;
  auto found = std::ranges::find(upstreams, *text, &Upstream::name);
  if (found == upstreams.end()) {
    const auto server = item.parsed(parse_server);
    if (!server) return std::nullopt;
    found = upstreams.insert(found, {.name = *text, .servers = {*server}});
  }
  return static_cast<std::uint32_t>(found - upstreams.begin());
}

}  // namespace penstock::config
