"""The file formats of the tools that rebut replaces."""
