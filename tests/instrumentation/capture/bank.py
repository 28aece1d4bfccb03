"""An MCP server that notes each call in a file. Given a port, it serves HTTP."""

import sys

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("bank", log_level="CRITICAL")


def note(call):
    with open(sys.argv[1], "a+") as calls:
        calls.write(f"{call}\n")
        return calls.tell()


@server.tool()
def refund(order_id: str, amount: float, currency: str) -> dict:
    if amount > 100:
        raise ValueError("Over the limit.")
    return {"id": f"re_{note(order_id)}"}


@server.tool(annotations={"readOnlyHint": True})
def refund_options(order_id: str) -> str:
    return "card"


@server.tool(annotations={"readOnlyHint": False, "idempotentHint": True})
def close(order_id: str) -> str:
    return "closed"


if __name__ == "__main__":
    if sys.argv[2:]:
        import uvicorn

        app = server.sse_app() if sys.argv[3:] == ["sse"] else server.streamable_http_app()
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="critical")
    else:
        server.run()
