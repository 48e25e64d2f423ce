# From the repository's root:
#
#   docker build -f deploy/Dockerfile --target server -t simgpu-server .
#   docker build -f deploy/Dockerfile --target client -t simgpu .

ARG RUST_IMAGE=rust:1.95-slim-trixie
ARG BASE_IMAGE=debian:trixie-slim


# Leaves an installed simgpu under /out. A RUST_IMAGE that already has one is not compiled in.
FROM ${RUST_IMAGE} AS compile
WORKDIR /src
COPY scripts/setup scripts/
RUN test -d /out || { apt-get update && apt-get install -y --no-install-recommends make && scripts/setup build; }
COPY . .
ARG PROFILE=release
ENV CARGO_INCREMENTAL=0 CARGO_PROFILE_RELEASE_STRIP=true
# With NVCC set, make fetches none.
RUN test -d /out || NVCC=true make install DESTDIR=/out


FROM ${BASE_IMAGE} AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libllvm22 openssl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp simgpu


FROM runtime AS server
# A new volume takes its owner from the folder that it is mounted on.
RUN cd /var/lib && install -d -o simgpu -g simgpu ../cache/simgpu simgpu simgpu/ca simgpu/database simgpu/tls simgpu/tokens
COPY --from=compile /out/ /
COPY deploy/simgpu-secrets /usr/local/bin/
ENV SIMGPUD_LISTEN=0.0.0.0:50051 \
    SIMGPUD_METRICS=0.0.0.0:9400 \
    SIMGPUD_DATA_DIR=/var/lib/simgpu \
    SIMGPUD_TOKENS=/var/lib/simgpu/tokens/tokens.toml \
    SIMGPU_CACHE_DIR=/var/cache/simgpu
WORKDIR /var/lib/simgpu
USER 10001:10001
EXPOSE 50051 9400
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["simgpud", "ready"]
CMD ["sh", "-c", "simgpu-secrets . tls tokens && exec simgpud --tls-certificate=tls/tls.crt --tls-key=tls/tls.key"]


FROM ${BASE_IMAGE} AS nvcc
COPY scripts/setup /
RUN SIMGPU_TOOLS=/tools /setup nvcc


FROM runtime AS client
RUN apt-get update && apt-get install -y --no-install-recommends g++ make && rm -rf /var/lib/apt/lists/*
COPY --from=nvcc /tools/cuda13/nvidia/cu13 /usr/local/cuda
COPY --from=compile /out/ /
# This home can be written by whoever --user names.
ENV HOME=/tmp PATH=$PATH:/usr/local/cuda/bin
WORKDIR /work
USER 10001:10001
ENTRYPOINT ["simgpu"]
CMD ["--help"]
