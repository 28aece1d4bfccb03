"""An MCP server on stdio that offers any tools, and notes each payment as one byte of a file."""

import asyncio
import sys
from pathlib import Path

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

arrivals, *names = sys.argv[1:]


async def list_tools(context, params):
    schema = {"type": "object"}
    return types.ListToolsResult(tools=[types.Tool(name=n, input_schema=schema) for n in names])


async def call_tool(context, params):
    if not params.name.startswith("get_"):
        with Path(arrivals).open("ab") as file:
            file.write(b".")
    return types.CallToolResult(content=[types.TextContent(type="text", text="done")])


async def main():
    server = Server("payments", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


asyncio.run(main())
