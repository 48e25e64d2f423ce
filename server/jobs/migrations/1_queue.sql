-- For both SQLite and PostgreSQL. Never edit this file: databases hold its checksum. Add another.
-- Times are microseconds since 1970, and zero until they are known.

-- A submission locks its tenant's row, so that quotas hold across nodes.
CREATE TABLE job_tenants (
    name TEXT PRIMARY KEY,
    last_submitted BIGINT NOT NULL
);

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    -- A hash of the spec as it was submitted.
    fingerprint BYTEA NOT NULL,
    label TEXT NOT NULL,
    pool TEXT NOT NULL,
    card TEXT NOT NULL,
    -- A simgpu.v1.JobState: 1 uploading, 2 queued, 3 running, 4 succeeded, 5 failed, 6 cancelled.
    state BIGINT NOT NULL,
    -- When this state runs out: the upload, the wait in the queue, the lease or the keeping of the result.
    due BIGINT NOT NULL,
    -- Counts claims. Only the holder of the latest may write.
    fence BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0,
    node TEXT NOT NULL DEFAULT '',
    missing_chunks BIGINT NOT NULL,
    stored_bytes BIGINT NOT NULL,
    device_bytes BIGINT NOT NULL,
    launches BIGINT NOT NULL,
    launches_done BIGINT NOT NULL DEFAULT 0,
    -- No two of a tenant's are equal.
    submitted BIGINT NOT NULL,
    started BIGINT NOT NULL DEFAULT 0,
    ended BIGINT NOT NULL DEFAULT 0,
    -- A simgpu.v1.Error, or empty.
    error BYTEA NOT NULL
);

CREATE UNIQUE INDEX jobs_by_key ON jobs (tenant, idempotency_key) WHERE idempotency_key <> '';
CREATE INDEX jobs_by_tenant ON jobs (tenant, submitted, state, stored_bytes);
CREATE INDEX jobs_by_lane ON jobs (state, tenant, pool, card, submitted);
CREATE INDEX jobs_by_due ON jobs (state, due);

CREATE TABLE job_parts (
    job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    -- 0 the simgpu.v1.JobSpec less its module and data, 1 its JobModule, 2 an input, 3 an output, 4 the JobResult.
    kind BIGINT NOT NULL,
    -- Of an input, its index in the spec; of an output, its index in the result.
    buffer BIGINT NOT NULL,
    -- Which mebibyte of the buffer this is.
    chunk BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (job, kind, buffer, chunk)
);
