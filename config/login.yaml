# Protects a login form or endpoint that takes `username` as a form field or in JSON.

upstream: http://127.0.0.1:3000

# Behind a load balancer, name it here, or all clients share its address.
# trusted_proxies: [10.0.0.0/8]

limits:
  # One address that tries many accounts.
  per-address:
    by: ip
    algorithm: sliding_log
    rate: 20/min
  # Many addresses that try one account. Kept generous, since a stranger can spend it, and out of the
  # headers, which would show how often others have tried.
  per-account:
    by: body.username
    algorithm: sliding_log
    rate: 60/h
    count: [401, 403]
    headers: false
  # One address that guesses one account's password. A good login costs nothing, and the ban
  # cannot lock the owner out from elsewhere.
  guesses:
    by: [body.username, ip]
    algorithm: sliding_log
    rate: 5/15min
    count: [401, 403]   # the statuses with which your backend answers a wrong password
    ban: 1h
  # Each of these sends a mail.
  resets:
    by: body.email
    algorithm: sliding_log
    rate: 3/h

routes:
  - match: POST /login
    limits: [per-address, per-account, guesses]
    refusal:
      body: '{"error": "Too many attempts. Try again in {retry_after} seconds."}'
  - match: POST /password-reset
    limits: [per-address, resets]
