# Three daemons behind HAProxy, with PostgreSQL for their jobs, and Prometheus. Its settings are in .env.
#
#   docker compose up -d
#   docker compose exec -T node-0 simgpud token create ci
#   docker compose exec -T node-0 cat ca/ca.crt > ca.crt

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-after-secrets: &after-secrets
  secrets: { condition: service_completed_successfully }

x-node: &node
  <<: *confined
  image: ${SERVER_IMAGE:-simgpu-server}
  command: [simgpud]
  depends_on:
    <<: *after-secrets
    postgres: { condition: service_healthy }
  environment:
    SIMGPUD_CONFIG: /etc/simgpu/simgpud.toml
  volumes:
    - ./simgpud.toml:/etc/simgpu/simgpud.toml:ro
    - tokens:/var/lib/simgpu/tokens
    - database:/var/lib/simgpu/database:ro
    - ca:/var/lib/simgpu/ca:ro
    - cache:/var/cache/simgpu
  mem_limit: ${SIMGPU_NODE_MEMORY:-4g}
  # Longer than drain_notice and drain_deadline together.
  stop_grace_period: 135s

services:
  # A node has a line here, in haproxy.cfg and in prometheus.yml.
  node-0: { <<: *node, hostname: node-0, networks: { nodes: { aliases: [node-0.nodes] } } }
  node-1: { <<: *node, hostname: node-1, networks: { nodes: { aliases: [node-1.nodes] } } }
  node-2: { <<: *node, hostname: node-2, networks: { nodes: { aliases: [node-2.nodes] } } }

  secrets:
    <<: *confined
    restart: "no"
    image: ${SERVER_IMAGE:-simgpu-server}
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      target: server
      args: [RUST_IMAGE, BASE_IMAGE]
    command: [simgpu-secrets, ., tls, database, tokens]
    environment:
      SIMGPU_NAMES: ${SIMGPU_NAMES:-}
    volumes:
      - ${SIMGPU_TLS:-tls}:/var/lib/simgpu/tls
      - ca:/var/lib/simgpu/ca
      - database:/var/lib/simgpu/database
      - tokens:/var/lib/simgpu/tokens
    tmpfs: [/tmp]
    network_mode: none
    healthcheck: { disable: true }

  proxy:
    <<: *confined
    image: ${HAPROXY_IMAGE:-haproxy:3.0}
    depends_on: *after-secrets
    ports:
      - ${SIMGPU_PUBLISH:-127.0.0.1:50051}:50051
    networks: [published, nodes]
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
      - ${SIMGPU_TLS:-tls}:/etc/simgpu/tls:ro
    # Its own way to stop waits for every session. They resume if it is soon back.
    stop_signal: SIGTERM

  postgres:
    <<: *confined
    image: ${POSTGRES_IMAGE:-postgres:17}
    user: postgres
    depends_on: *after-secrets
    environment:
      POSTGRES_USER: simgpu
      POSTGRES_PASSWORD_FILE: /etc/simgpu/database/password
    networks: [nodes]
    volumes:
      - jobs:/var/lib/postgresql/data
      - database:/etc/simgpu/database:ro
    tmpfs: [/tmp, "/run/postgresql:uid=999,gid=999"]
    healthcheck:
      # While it makes its database it listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=simgpu]
      interval: 3s
      start_period: 2m

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v2.53.3}
    ports:
      - ${PROMETHEUS_PUBLISH:-127.0.0.1:9090}:9090
    networks: [published, nodes]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus

networks:
  published:
  # There is no TLS here, and no way in or out.
  nodes: { internal: true }

volumes:
  ca:
  cache:
  database:
  jobs:
  metrics:
  tls:
  tokens:
