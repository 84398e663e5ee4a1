"""The ways in: the command line, MCP, the page, and the installer."""
