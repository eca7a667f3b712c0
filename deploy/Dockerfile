# This builds the same image as `make image`, but with Docker. Run it from the project's root:
#   docker buildx build -f deploy/Dockerfile --platform linux/amd64,linux/arm64 --build-arg VERSION=v0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" \
      -o /rootfs/usr/bin/ ./cmd/isotool ./cmd/upgrade-manager \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /rootfs/etc/ssl/certs/ca-certificates.crt \
 && install -d -m 1777 /rootfs/tmp /rootfs/var/cache

FROM scratch
ARG VERSION=dev
LABEL org.opencontainers.image.source=https://github.com/harvester-upgrade-repo/upgrade-repo \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION
COPY --from=build /rootfs /
ENV PATH=/usr/bin XDG_CACHE_HOME=/var/cache
USER 65532:65532
ENTRYPOINT ["isotool"]
