# Stands in for the rust image: a toolchain, gcc, and no make.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates cargo-web gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
