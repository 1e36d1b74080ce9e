# From the repository's root: docker build -f docker/Dockerfile -t penstock .

FROM mambaorg/micromamba:2.9.0 AS micromamba

FROM debian:bookworm-slim AS build
# Debian 12 has neither GCC 16 nor CMake 4.4, so micromamba brings them.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
WORKDIR /source
COPY scripts/install-packages scripts/install-toolchain scripts/
COPY scripts/packages scripts/packages
RUN scripts/install-packages build package && scripts/install-toolchain
COPY . .
RUN scripts/package

FROM debian:bookworm-slim
# The package brings its libraries, the CA certificates, the time zones and /etc/penstock/penstock.yaml.
COPY --from=build /source/build/release/*.deb /tmp/penstock.deb
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends /tmp/penstock.deb \
 && apt-get clean && rm -rf /tmp/penstock.deb /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home --no-log-init --shell /usr/sbin/nologin penstock

# A number, so that Kubernetes can tell that it is not root. Nothing is written, so the root can be read-only.
USER 10001:10001
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=10s --start-period=15s \
  CMD ["penstock", "health", "-c", "/etc/penstock/penstock.yaml"]
ENTRYPOINT ["penstock"]
CMD ["run", "-c", "/etc/penstock/penstock.yaml"]
