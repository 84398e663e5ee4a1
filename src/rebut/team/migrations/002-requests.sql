-- The commands that have changed a debate, by idempotency key, so that a client may retry one.
CREATE TABLE rebut_requests (
    debate bigint NOT NULL REFERENCES rebut_debates ON DELETE CASCADE,
    repository text NOT NULL,
    key text NOT NULL,
    PRIMARY KEY (repository, key)
);
CREATE INDEX ON rebut_requests (debate);

-- The job that may check an open seat's turn.
ALTER TABLE rebut_submissions ADD COLUMN job bigint;
UPDATE rebut_submissions SET job = queued.id
FROM procrastinate_jobs AS queued WHERE queued.args->>'submission' = key;
