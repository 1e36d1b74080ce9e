# The smallest file: 100 requests a minute for each address, counted in this process.
#
#   penstock run -c config/minimal.yaml
#   curl -i http://127.0.0.1:8080/

upstream: http://127.0.0.1:3000

limits:
  per-ip: {rate: 100/min}

always: [per-ip]
