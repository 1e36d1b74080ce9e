# A WordPress site: stops password guessing and XML-RPC floods, and leaves readers alone.

upstream: http://127.0.0.1:3000

# Behind a CDN, list its ranges, or all its visitors share a few addresses.
# trusted_proxies: [198.51.100.0/24]

# Browsers show the answer to a person, and read no RateLimit headers.
headers: []
refusal:
  body: "<!doctype html><title>Too many requests</title><p>Please try again in {retry_after} seconds."

limits:
  pages: {rate: 120/min, burst: 60}
  # WordPress answers a wrong password with 200, and a right one with a redirect.
  logins:
    algorithm: sliding_log
    rate: 5/15min
    count: {except: [302]}
    ban: 1h
  xmlrpc: {algorithm: sliding_log, rate: 10/min, ban: 1h}
  comments: {rate: 5/10min}
  searches: {rate: 20/min}

always: [pages]

routes:
  # These also cover //xmlrpc.php, /XMLRPC.php and /xmlrpc.php/anything.
  - {match: POST /xmlrpc.php, limits: [xmlrpc]}
  - {match: POST /wp-login.php, limits: [logins]}
  - {match: POST /wp-comments-post.php, limits: [comments]}
  - {match: /*, when: {query.s: present}, limits: [searches]}
  # One page loads dozens of these.
  - {match: GET /wp-content/*, skip: [pages]}
  - {match: GET /wp-includes/*, skip: [pages]}
