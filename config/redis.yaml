# One exact limit across any number of instances. Give each this file and the same Redis.
#
#   penstock run -c config/redis.yaml --listen 127.0.0.1:8081
#   penstock run -c config/redis.yaml --listen 127.0.0.1:8082

upstream: http://127.0.0.1:3000

store:
  redis: ${REDIS_URL:-redis://127.0.0.1:6379}
  # Keys the digests that stand for clients in Redis, so that its reader cannot guess who they are.
  # Changing it starts every counter afresh.
  secret: ${STORE_SECRET:-}
  # While Redis is away, each instance carries on from the last state that it saw.
  on_failure: local

limits:
  per-ip: {rate: 100/min}
  # A text message costs money: with no Redis to count in, answer 503.
  sms: {by: global, quota: 500/day, on_failure: deny}

always: [per-ip]

routes:
  - {match: POST /sms, limits: [sms]}
