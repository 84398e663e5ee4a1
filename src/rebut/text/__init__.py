"""A file as text: decoding, editing in place, diffs, quoting and templates."""
