# The default file of the container and of the .deb. It is reloaded whenever it changes.
# PENSTOCK_UPSTREAM, PENSTOCK_RATE, PENSTOCK_REDIS and the other flags override it.

listen: 0.0.0.0:8080
upstream: http://127.0.0.1:3000

# Health and metrics. PENSTOCK_ADMIN_TOKEN adds the API and the dashboard.
admin:
  listen: 127.0.0.1:9090

limits:
  per-ip: {rate: 100/min}
always: [per-ip]
