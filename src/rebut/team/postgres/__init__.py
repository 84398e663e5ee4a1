"""The store of a team: one Postgres for many repositories. Only the server and the workers reach it."""
