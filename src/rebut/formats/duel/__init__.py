"""Two participants argue over a document, and agree on edits to it."""
