#include "jwks_refresher.hpp"

#include <spdlog/spdlog.h>

#include "penstock/base/text.hpp"
#include "penstock/control/jwks.hpp"

namespace penstock::control {
namespace {

using namespace std::chrono_literals;

constexpr Micros fetch_timeout = 5s;
constexpr Micros tick = 100ms;
/// Any client can name an unknown key, so this is all the load that clients can put on the issuer.
constexpr Micros early_fetch_spacing = 10s;

bool fetches_keys(const std::shared_ptr<policy::JwtVerifier>& verifier) {
  return verifier && !verifier->options().jwks_url.empty();
}

}  // namespace

net::Task<> JwksRefresher::prepare(std::shared_ptr<policy::JwtVerifier> verifier) {
  if (!fetches_keys(verifier)) co_return;
  if (verifier_ && verifier_->options().jwks_url == verifier->options().jwks_url) {
    if (const std::string keys = verifier_->jwks(); !keys.empty()) {
      verifier->replace_keys(keys);
      co_return;
    }
  }
  co_await fetch(*verifier);
}

void JwksRefresher::follow(std::shared_ptr<policy::JwtVerifier> verifier) {
  refreshing_ = {};
  status_.configured = fetches_keys(verifier);
  verifier_ = status_.configured ? std::move(verifier) : nullptr;
  if (verifier_) refreshing_ = refresh_forever();
}

net::Task<> JwksRefresher::refresh_forever() {
  for (;;) {
    co_await loop_.sleep(tick);
    const auto now = Clock::now();
    Micros interval = verifier_->options().jwks_refresh;
    if (failures_in_a_row_ > 0)
      interval = std::min<Micros>(interval, 500ms * (1 << std::min(failures_in_a_row_, 6U)));
    // Asked only when it may be acted on, so that a wish which comes too soon is kept for later.
    const bool early = now >= next_early_fetch_ && verifier_->take_unknown_key();
    if (early) next_early_fetch_ = now + early_fetch_spacing;
    if (early || now - last_fetch_ >= interval) co_await fetch(*verifier_);
  }
}

net::Task<> JwksRefresher::fetch(policy::JwtVerifier& verifier) {
  const std::string before = verifier.jwks();
  const auto taken = co_await fetch_keys(loop_, verifier, fetch_timeout);

  last_fetch_ = Clock::now();
  status_.up = taken.has_value();
  // The URL stays out of the log, as it may hold a password or a signature.
  if (status_.up) {
    if (failures_in_a_row_ > 0 || verifier.jwks() != before) spdlog::info("took the keys at jwks_url");
    failures_in_a_row_ = 0;
  } else if (failures_in_a_row_++ == 0) {
    spdlog::error("cannot use jwks_url: {}; {} until it works", printable(taken.error().cause),
                  before.empty() ? "no token has a user" : "keeping the keys in force");
  }
}

}  // namespace penstock::control
