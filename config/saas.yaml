# An API with a free and a pro plan. Customers send a key in X-API-Key or as a bearer token.
#
#   penstock limits -c config/saas.yaml      prints the table for your public docs

upstream: http://127.0.0.1:3000

identity:
  # A key that is not listed below counts as no key, so inventing keys gains nothing.
  api_key: {header: X-API-Key, bearer: true, unlisted: by_ip}

plans: [free, pro, anonymous]   # the first is the default
anonymous_plan: anonymous

# All keys of a consumer share its counters. The admin API adds consumers without a reload.
consumers:
  hobbyist:
    api_keys: [example-free-key]
  acme:
    plan: pro
    api_keys:
      - example-pro-key
      # Better to keep only the hash here: printf %s example-pro-key-2 | sha256sum
      - sha256:e6d76d7378fe52a562f3a9ada4d643ebd630884eeb4278c18706276f9a2743b4

limits:
  # Protects the backend: a burst at once, then a steady rate.
  steady:
    by: consumer
    rate: 60/min
    burst: 20
    plans:
      anonymous: {rate: 10/min}
      pro: {rate: 1200/min, burst: 200}
  # What the plan sells. It starts afresh on the first of each month, in UTC.
  monthly:
    by: consumer
    quota: 10000/month
    plans:
      anonymous: {quota: 1000/month}
      pro: {quota: 5000000/month}
  # Reports are slow, so bound how many run at a time.
  reports:
    by: consumer
    in_flight: 1
    plans:
      pro: {in_flight: 5}

always: [steady, monthly]

routes:
  - match: GET /health
    skip: [steady, monthly]
  - match: POST /v1/reports
    limits: [reports]
    cost: {monthly: 25}
