"""The MCP server: debates as tools of the user's own agent."""
