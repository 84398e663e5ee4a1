"""The server's and the workers' side of team mode. A client's side is in `queued` and `remote`."""
