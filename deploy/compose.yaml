# One server, with TLS and tokens. Its settings are in .env.
#
#   docker compose up -d
#   docker compose exec -T server simgpud token create ci
#   docker compose exec -T server cat ca/ca.crt > ca.crt

services:
  server:
    image: ${SERVER_IMAGE:-simgpu-server}
    build: &build
      context: ..
      dockerfile: deploy/Dockerfile
      target: server
      args: [RUST_IMAGE, BASE_IMAGE]
    hostname: server
    environment:
      SIMGPUD_CONFIG: /etc/simgpu/simgpud.toml
      SIMGPU_NAMES: ${SIMGPU_NAMES:-}
    ports:
      - ${SIMGPU_PUBLISH:-127.0.0.1:50051}:50051
    volumes:
      - ${SIMGPU_CONFIG:-../examples/config/simgpud.toml}:/etc/simgpu/simgpud.toml:ro
      - data:/var/lib/simgpu
      - ${SIMGPU_TLS:-tls}:/var/lib/simgpu/tls
      - ca:/var/lib/simgpu/ca
      - cache:/var/cache/simgpu
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Longer than the daemon's drain_deadline.
    stop_grace_period: 40s

  # SIMGPU_TOKEN=... docker compose run --rm -v "$PWD:/work" client run saxpy.cu
  client:
    profiles: [client]
    image: ${CLIENT_IMAGE:-simgpu}
    build:
      <<: *build
      target: client
    environment:
      SIMGPU_SERVER: https://server:50051
      SIMGPU_CA: /etc/simgpu/ca/ca.crt
      SIMGPU_TOKEN:
    volumes:
      - ca:/etc/simgpu/ca:ro
    cap_drop: [ALL]

volumes:
  ca:
  cache:
  data:
  tls:
