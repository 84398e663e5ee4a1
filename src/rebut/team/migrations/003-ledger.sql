-- The ledger of each repository. The server fills it from the stored verifies when it is first read.
CREATE TABLE rebut_ledger (
    repository text NOT NULL,
    name text COLLATE "C" NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (repository, name)
);
