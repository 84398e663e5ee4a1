"""One request and one function for each command. The CLI, the API, MCP and a team's server all call these."""
