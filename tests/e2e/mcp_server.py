"""`mcp_server.py TRANSPORT PORT` serves one slow tool, with the official MCP SDK."""

import asyncio
import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("test")


@server.tool()
async def search(query: str) -> str:
    """As a generation, this would be slow, stalled and buffered."""
    await asyncio.sleep(2)
    return query * 200


transport, port = sys.argv[1:]
# The usual path, /mcp, would tell the proxy what this is.
path = {"streamable_http_path": "/tools"} if transport == "streamable-http" else {}
server.run(transport, port=int(port), **path)
