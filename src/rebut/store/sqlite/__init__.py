"""The store of one machine: a SQLite file and file locks under `.rebut`."""
