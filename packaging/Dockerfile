# From the top of the repository: docker build -f packaging/Dockerfile -t spate .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /spate \
    -ldflags "-s -w -X spate/internal/daemon.version=$VERSION" ./cmd/spate

FROM alpine:3
RUN adduser -D -u 7400 spate && mkdir -m 700 /data && chown spate /data
COPY --from=build /spate /usr/local/bin/spate
COPY LICENSE iplib/data/NOTICE /usr/share/doc/spate/
USER 7400
ENV SPATE_DATA=/data
VOLUME /data
EXPOSE 7400 7401 8080 8081
ENTRYPOINT ["spate"]
