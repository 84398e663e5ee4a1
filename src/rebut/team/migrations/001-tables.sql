CREATE TABLE rebut_repositories (name text PRIMARY KEY);

CREATE TABLE rebut_debates (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository text NOT NULL REFERENCES rebut_repositories,
    id text COLLATE "C" NOT NULL,
    length integer NOT NULL,
    summary text NOT NULL,
    -- What queries need of the summary. The next five are digests, since a value may be long or hold a NUL.
    format bytea NOT NULL,
    key bytea,
    lineage bytea,
    record bytea NOT NULL,
    stage bytea NOT NULL,
    flags text[] NOT NULL,
    words text NOT NULL,
    ended boolean NOT NULL,
    awaits_decision boolean NOT NULL,
    -- The job that may run the debate, and the limits of the command that asked for it.
    job bigint,
    orders jsonb NOT NULL DEFAULT '{}',
    result text,
    result_release text,
    UNIQUE (repository, id)
) WITH (fillfactor = 80);
CREATE INDEX ON rebut_debates (repository, awaits_decision, number);
CREATE INDEX ON rebut_debates (repository, number);
CREATE INDEX ON rebut_debates (repository, key, number) WHERE key IS NOT NULL;
CREATE INDEX ON rebut_debates (repository, lineage, number) WHERE lineage IS NOT NULL;
CREATE INDEX ON rebut_debates (repository, record, number);
CREATE INDEX ON rebut_debates (repository, stage, number);
CREATE INDEX ON rebut_debates (repository, number) WHERE NOT ended;
CREATE INDEX ON rebut_debates USING gin (flags);

CREATE TABLE rebut_events (
    debate bigint NOT NULL REFERENCES rebut_debates ON DELETE CASCADE,
    sequence integer NOT NULL,
    kind text NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (debate, sequence)
);

-- By repository, so that nobody can learn what another repository holds by offering it.
CREATE TABLE rebut_objects (
    repository text NOT NULL,
    id text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (repository, id)
);

-- Each seat's last answer, from before it was checked.
CREATE TABLE rebut_replies (
    debate bigint NOT NULL REFERENCES rebut_debates ON DELETE CASCADE,
    seat text NOT NULL,
    reply text NOT NULL,
    PRIMARY KEY (debate, seat)
);

-- Turns of open seats, on their way to a worker that can check them.
CREATE TABLE rebut_submissions (
    debate bigint NOT NULL REFERENCES rebut_debates ON DELETE CASCADE,
    key text NOT NULL,
    request text NOT NULL,
    receipt text,
    created timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (debate, key)
);

CREATE TABLE rebut_spend (
    day date NOT NULL,
    repository text NOT NULL,
    calls bigint NOT NULL,
    tokens bigint NOT NULL,
    cost double precision NOT NULL,
    PRIMARY KEY (day, repository)
);

CREATE TABLE rebut_settings (name text PRIMARY KEY, value jsonb NOT NULL);

CREATE TABLE rebut_tokens (
    name text PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    repositories text[] NOT NULL,
    scopes text[] NOT NULL,
    created timestamptz NOT NULL DEFAULT now(),
    revoked timestamptz
);

CREATE TABLE rebut_sessions (
    digest bytea PRIMARY KEY,
    token text NOT NULL REFERENCES rebut_tokens,
    expires timestamptz NOT NULL
);
