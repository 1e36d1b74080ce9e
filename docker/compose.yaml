# Two proxies that share one limit through Redis, in front of a sample backend:
#   docker compose -f docker/compose.yaml up --build
#   for n in 1 2 3 4; do curl -sI localhost:8081 | head -1; curl -sI localhost:8082 | head -1; done
# With ADMIN_TOKEN set, the dashboards are at localhost:9091 and localhost:9092.
name: penstock

x-proxy: &proxy
  build: {context: .., dockerfile: docker/Dockerfile}
  environment:
    PENSTOCK_UPSTREAM: http://backend:80
    PENSTOCK_RATE: 5/min
    PENSTOCK_REDIS: redis://redis:6379
    PENSTOCK_ADMIN_LISTEN: 0.0.0.0:9090
    PENSTOCK_ADMIN_TOKEN: ${ADMIN_TOKEN:-}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s  # Longer than timeouts.drain.
  restart: unless-stopped
  depends_on:
    backend: {condition: service_started}
    redis: {condition: service_healthy}

services:
  proxy-1:
    <<: *proxy
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:9091:9090"]

  proxy-2:
    <<: *proxy
    ports: ["127.0.0.1:8082:8080", "127.0.0.1:9092:9090"]

  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes"]
    volumes: ["counters:/data"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s}

  backend:
    image: nginx:stable-alpine

volumes:
  counters:
