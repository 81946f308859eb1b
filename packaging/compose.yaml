# A coordinator and two IDCs on one machine, with downloads on its loopback.
name: spate

x-spate: &spate
  build: {context: .., dockerfile: packaging/Dockerfile}

x-daemon: &daemon
  <<: *spate
  restart: unless-stopped
  stop_grace_period: 30s # running downloads get 20 s

x-node: &node
  <<: *daemon
  depends_on:
    token: {condition: service_completed_successfully}

x-client: &client
  <<: *spate
  depends_on:
    coordinator: {condition: service_healthy}

services:
  coordinator:
    <<: *daemon
    command: coordinator --name coordinator --advertise coordinator --public-url http://127.0.0.1:8080
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["coordinator:/data"]
    healthcheck:
      test: test -e /data/admin.token && wget -q -O /dev/null http://127.0.0.1:8080/-/healthz
      interval: 2s
      retries: 30

  # Writes the nodes a token for joining, so that they never see the admin's.
  token:
    <<: *client
    volumes: ["coordinator:/coordinator:ro", "join:/data"]
    entrypoint:
      - sh
      - -ec
      - |
        token=$$(SPATE_TOKEN=$$(cat /coordinator/admin.token) spate token create --role node --ttl 1h)
        echo "join = '$$token'" > /data/join.toml

  # curl and browsers take NAME.localhost for 127.0.0.1. That address itself would get no
  # redirects, because what comes through Docker's ports is from another machine.
  gz1:
    <<: *node
    command: >-
      node --config /join/join.toml --name gz1 --advertise gz1 --public-url http://gz1.localhost:8081
      --idc guangzhou --carrier telecom --region CN-GD
    ports: ["127.0.0.1:8081:8081"]
    volumes: ["gz1:/data", "join:/join:ro"]

  bj1:
    <<: *node
    command: >-
      node --config /join/join.toml --name bj1 --advertise bj1 --public-url http://bj1.localhost:8082
      --idc beijing --carrier unicom --region CN-BJ
    ports: ["127.0.0.1:8082:8081"]
    volumes: ["bj1:/data", "join:/join:ro"]

  # docker compose run --rm cli status
  cli:
    <<: *client
    profiles: [cli]
    volumes: ["coordinator:/coordinator:ro"]
    entrypoint: [sh, -c, 'SPATE_TOKEN=$$(cat /coordinator/admin.token) exec spate "$$@"', spate]

volumes:
  coordinator:
  join:
  gz1:
  bj1:
