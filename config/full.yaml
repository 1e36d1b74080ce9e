# Most of what a file can say. docs/configuration.md lists every key.
#
#   ADMIN_TOKEN=... JWT_SECRET=... penstock run -c config/full.yaml

listen: 0.0.0.0:8080                 # the default; or a list of {address, tls: {cert, key}, proxy_protocol: true}
threads: 2                           # default: the CPUs that the container may use
max_keys: 1000000                    # the default: counters held in this process
trusted_proxies: [10.0.0.0/8]        # default: none, so forwarding headers are not believed
client_ip_header: X-Forwarded-For    # the default; or Forwarded, CF-Connecting-IP, ...
headers: [ietf, x-ratelimit]         # the default; also ietf-06, or [] for Retry-After alone
refusal: {jitter: 2s}                # also status, content_type, body; a route may have its own
cors: {origins: ["https://app.example.com"]}   # for the answers that Penstock writes itself
log: {level: info, access: stdout}   # access: off | stdout | a path. JSON lines. Default off
admin: {listen: "127.0.0.1:9090", token: "${ADMIN_TOKEN}"}

store:                               # absent: count in this process
  redis: ${REDIS_URL:-redis://127.0.0.1:6379}   # redis:// or rediss://, user:password@, /db
  # or  cluster: ["redis://a:6379", "redis://b:6379"]
  # or  sentinel: {name: mymaster, addresses: ["a:26379", "b:26379"]}
  prefix: penstock
  timeout: 250ms
  on_failure: local                  # the default; or allow, deny (503). A limit may have its own

upstream: api                        # a name or a URL, for requests whose route names none
upstreams:
  api: http://api:3000
  search: {servers: ["http://s1:80", "http://s2:80"], max_in_flight: 200, timeout: 60s}

identity:
  api_key: {header: X-API-Key, unlisted: by_ip}   # also bearer: true, basic: true, query: NAME
  user: {jwt: {secret: "${JWT_SECRET}", claim: sub, plan_claim: plan}}   # or public_key, jwks_url; issuer, audience
  # or  user: {header: X-User-Id, from: [10.1.0.0/16]}, believed only from those peers

plans: [free, anonymous, pro, internal]   # the first is the default
anonymous_plan: anonymous                 # for requests known only by address; default: the default plan
consumers:
  acme:
    plan: pro
    # A key itself, or its hash from: printf %s KEY | sha256sum
    api_keys: [k-1, "sha256:dcd555df84435cfdb700952239b125974b2625a8e2d735286cf0426d28054554"]
    users: [u-17]
  partner: {plan: pro, api_keys: [k-2], limits: {steady: {rate: 1000/s, burst: 2000}}}
  office: {plan: internal, ips: [192.0.2.0/24]}

limits:
  steady:
    by: consumer
    rate: 10/s
    burst: 50
    plans: {anonymous: {rate: 60/h}, pro: {rate: 100/s, burst: 500}, internal: unlimited}
  monthly:
    by: consumer
    quota: 10000/month
    timezone: Asia/Seoul
    plans: {pro: {quota: 1000000/month}, internal: unlimited}
  writes: {by: [consumer, route], rate: 80/min}
  login-ip: {by: ip, algorithm: sliding_log, rate: 20/min, on_failure: deny}
  login-account: {by: body.username, algorithm: sliding_log, rate: 60/h, headers: false}
  login-guess: {by: [body.username, ip], algorithm: sliding_log, rate: 5/15min, count: {except: [2xx, 3xx]}, ban: 1h}
  exports: {by: [consumer, path.project], in_flight: 2}
  smooth: {by: global, algorithm: leaky_bucket, rate: 50/s, queue: 100}
  tokens: {by: consumer, quota: 2000000/day, charge: {json: usage.total_tokens, reserve: 1000}}
  trial: {by: api_key, rate: 5/s, shadow: true}

always: [steady, monthly]            # on every request; routes add to these
routes:                              # the first match wins, unless it says continue
  - {match: GET /health, skip: [steady, monthly]}
  - {match: "POST,PUT,DELETE /*", limits: [writes], continue: true}
  - {match: POST /login, limits: [login-ip, login-account, login-guess]}
  - {match: "POST /projects/{project}/export", limits: [exports], cost: 5}
  - {match: /search/*, upstream: search, limits: [smooth, trial], priority: low}
  - {match: POST /chat, when: {body.model: [large, xl]}, limits: [tokens], cost: {monthly: 10}}
