#include "router.hpp"

#include "lane.hpp"
#include "penstock/store/format.hpp"

namespace penstock::store {

Router::Router(net::Loop& loop, Shared::Parts& shared, Tallies& tallies,
               std::function<void(JobPtr)> on_detached)
    : loop_(loop),
      shared_(shared),
      tallies_(tallies),
      clustered_(shared.settings.kind == config::Store::Kind::cluster),
      on_detached_(std::move(on_detached)),
      directory_(loop, shared.settings, shared.tls ? &*shared.tls : nullptr),
      writer_(shared.settings) {
  watch_servers();
}

Router::~Router() = default;

std::uint16_t Router::slot_of(std::string_view key) const { return clustered_ ? redis::slot_of(key) : 0; }

std::uint16_t Router::slot_of(const limit::Digest& client) {
  if (!clustered_) return 0;
  key_.clear();
  append_key(key_, shared_.settings.prefix, client, "", limit::Shape::bucket);
  return redis::slot_of(key_);
}

bool Router::is_available(std::uint16_t slot) { return lane(directory_.owner(slot)).is_available(); }

Time Router::now(std::uint16_t slot) { return lane(directory_.owner(slot)).health().now(); }

void Router::submit(JobPtr job) {
  job->status = Job::Status::pending;
  job->queued = Clock::now();
  job->attempts = 0;
  job->asking = false;
  Lane& owner = lane(directory_.owner(job->slot));
  owner.submit(std::move(job));
}

void Router::watch_servers() {
  for (std::size_t index = 0; index < directory_.node_count(); ++index) {
    const auto node = static_cast<redis::Directory::Node>(index);
    if (directory_.serves(node)) lane(node);
  }
}

Lane& Router::lane(redis::Directory::Node node) {
  if (node >= lanes_.size()) lanes_.resize(node + 1U);
  if (!lanes_[node]) lanes_[node] = std::make_unique<Lane>(*this, node);
  return *lanes_[node];
}

void Router::finish(JobPtr job, Job::Status status, std::string_view failure) {
  job->status = status;
  if (job->op != Op::admit) job->failure = failure;
  if (job->detached) return on_detached_(std::move(job));
  loop_.wake(job->waiting);
}

}  // namespace penstock::store
