# From the root of the checkout:
#   docker build -f deploy/Dockerfile --build-arg VERSION=v1.2.3 -t IMAGE .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=unknown
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.stamped=$VERSION" -o /out/ ./cmd/...

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
# Probes come from outside the container.
ENV PATH=/usr/local/bin POSTERN_ADMIN_ADDRESS=:8000
USER 65532:65532
EXPOSE 7777/udp 7777/tcp 8000/tcp
ENTRYPOINT ["/usr/local/bin/postern"]
