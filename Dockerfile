# Two images of one static binary, both for user 65532 and a read-only root:
#
#   docker build -t cairn .                            the server, with git
#   docker build -t cairn-sidecar --target sidecar .   the binary alone, for `cairn run`

FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /source
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/cairn ./cmd/cairn
RUN mkdir -p /state/cairn

# This has no libc, so Cairn does not mistake the sidecar's for that of the agent's dependencies.
FROM scratch AS sidecar
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/cairn /usr/local/bin/
COPY --from=build --chown=65532:65532 /state/ /var/lib/
ENV PATH=/usr/local/bin HOME=/var/lib/cairn CAIRN_HOME=/var/lib/cairn
USER 65532:65532
ENTRYPOINT ["cairn"]

FROM debian:bookworm-slim AS server
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 cairn \
    && useradd --uid 65532 --gid 65532 --home-dir /var/lib/cairn --no-log-init cairn \
    && install -d -o cairn -g cairn /var/lib/cairn
COPY --from=build /out/cairn /usr/local/bin/
ENV HOME=/var/lib/cairn CAIRN_HOME=/var/lib/cairn
USER 65532:65532
EXPOSE 7373
# A clone that is cut off leaves git's children behind, and tini reaps them.
ENTRYPOINT ["tini", "--", "cairn"]
CMD ["serve", "--listen=0.0.0.0:7373"]
