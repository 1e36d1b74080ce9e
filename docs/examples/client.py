"""A well-behaved client of a rate-limited API. Usage: client.py URL COUNT"""

import random
import re
import sys
import time
import urllib.error
import urllib.request

RETRIES = 4
LONGEST_WAIT = 60
RUNNING_LOW = 2
IDEMPOTENT = {"GET", "HEAD", "OPTIONS", "PUT", "DELETE"}


def send(request):
    """Returns the response, or raises the error that is not worth another try."""
    for attempt in range(RETRIES + 1):
        try:
            return urllib.request.urlopen(request, timeout=30)
        except OSError as error:
            wait = retry_wait(request, error, attempt)
            if wait is None or wait > LONGEST_WAIT or attempt == RETRIES:
                raise
            print(f"{error}; retrying in {wait:.1f} s", file=sys.stderr)
            time.sleep(wait)


def retry_wait(request, error, attempt):
    status = error.code if isinstance(error, urllib.error.HTTPError) else None
    may_have_arrived = status in (None, 502, 503, 504)
    if status != 429 and not (may_have_arrived and request.get_method() in IDEMPOTENT):
        return None
    if status and (seconds := error.headers.get("Retry-After", "")).isdigit():
        return int(seconds)
    return random.uniform(0, 0.25 * 2**attempt)


def pause_after(response):
    """Spreads what remains of a limit that runs low over the time until it is whole again."""
    limits = re.findall(r";a=(\d+);w=(\d+)", ", ".join(response.headers.get_all("RateLimit", [])))
    pauses = [int(window) / (int(left) + 1) for left, window in limits if int(left) <= RUNNING_LOW]
    return min(max(pauses, default=0), LONGEST_WAIT)


if __name__ == "__main__":
    pause = 0
    for _ in range(int(sys.argv[2])):
        time.sleep(pause)
        with send(urllib.request.Request(sys.argv[1])) as response:
            print(response.status, response.headers["RateLimit"], flush=True)
            pause = pause_after(response)
