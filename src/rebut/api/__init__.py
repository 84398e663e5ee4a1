"""The Python API. The command, the MCP server and the page stand on it."""
