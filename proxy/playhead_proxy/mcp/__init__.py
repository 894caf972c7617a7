"""`playhead mcp`: stands between an MCP client and a server that speaks over stdio."""
