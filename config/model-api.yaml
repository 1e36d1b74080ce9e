# A language model behind an OpenAI-style API, with a daily budget of tokens for each team.

upstream: model
upstreams:
  model:
    servers: [http://127.0.0.1:3000]
    max_in_flight: 64   # as it fills, low-priority requests get 503 first

# Routes that test a body field read the whole body first, and prompts are long.
max_body: 8MiB

identity:
  api_key: {bearer: true, unlisted: reject}

plans: [team, production]

consumers:
  research: {api_keys: [example-research-key]}
  website: {plan: production, api_keys: [example-website-key]}

limits:
  requests:
    by: consumer
    rate: 60/min
    plans: {production: {rate: 3000/min}}
  parallel:
    by: consumer
    in_flight: 4
    plans: {production: {in_flight: 48}}
  # Takes the reserve first, and settles on the figure in the answer or in its last event.
  # A stream with no figure costs the reserve, so have the backend always report usage.
  tokens:
    by: consumer
    quota: 200000/day
    charge: {json: usage.total_tokens, reserve: 2000}
    plans: {production: {quota: 50000000/day}}
  large-model:
    by: consumer
    quota: 100/day
    plans: {production: unlimited}

always: [requests]

routes:
  - match: POST /v1/chat/completions
    when: {body.model: [large, large-preview]}
    limits: [parallel, tokens, large-model]
  - match: POST /v1/embeddings
    limits: [parallel, tokens]
    cost: {tokens: 200}   # a smaller reserve
    priority: low
  - match: POST /*
    limits: [parallel, tokens]
