"""Putting the gate, the MCP server and the skills into the user's agent, and taking them out again."""
