"""Tools that a provider runs inside a model call, through the providers' own SDKs."""

import json

import anthropic
import openai
import pytest

from tests.bench import chain
from tests.instrumentation.capture.repeats import counts, gaps, gated, overpaid
from tests.instrumentation.capture.wire import HANG_UP, Reply

ARGUMENTS = {"order_id": "A-17", "amount": "42.00", "currency": "USD"}


def streamed(*events):
    body = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return Reply(body=body.encode(), headers={"Content-Type": "text/event-stream"}, chunked=True)


def of_openai(number, tool, stream):
    call = {"type": "mcp_call", "id": f"mcp_{number}", "server_label": "shop", "name": tool}
    done = call | {"arguments": json.dumps(ARGUMENTS), "output": json.dumps({"id": f"re_{number}"})}
    whole = {"status": "completed", "output": [{"type": "web_search_call", "id": "ws"}, done]}
    if not stream:
        return Reply(body=whole)
    return streamed(
        {"type": "response.output_item.added", "output_index": 1, "item": call},
        {"type": "response.output_item.done", "output_index": 1, "item": done},
        {"type": "response.completed", "response": whole},
    )


def of_anthropic(number, tool, stream):
    use = {"type": "mcp_tool_use", "id": "use", "server_name": "shop", "name": tool, "input": {}}
    content = [{"type": "text", "text": json.dumps({"id": f"re_{number}"})}]
    result = {"type": "mcp_tool_result", "tool_use_id": "use", "content": content}
    search = {"type": "server_tool_use", "id": "search", "name": "web_search", "input": {}}
    if not stream:
        return Reply(body={"content": [use | {"input": ARGUMENTS}, result, search]})
    text = json.dumps(ARGUMENTS)
    pieces = ({"type": "input_json_delta", "partial_json": p} for p in (text[:9], text[9:]))
    return streamed(
        {"type": "content_block_start", "index": 0, "content_block": use},
        *({"type": "content_block_delta", "index": 0, "delta": piece} for piece in pieces),
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": result},
        {"type": "content_block_start", "index": 2, "content_block": search},
        {"type": "message_stop"},
    )


def ask(server, answer, stream, *, remote=True):
    options = {"api_key": "none", "base_url": server.url, "max_retries": 1}
    if answer is of_openai:
        mcp = {"type": "mcp", "server_label": "shop", "server_url": server.url}
        tools = [mcp if remote else {"type": "web_search"}]
        with openai.OpenAI(**options) as client:
            reply = client.responses.create(model="m", input="Refund.", tools=tools, stream=stream)
            return list(reply)
    servers = [{"type": "url", "name": "shop", "url": server.url}] if remote else []
    with anthropic.Anthropic(**options) as client:
        create = client.beta.messages.create
        return list(
            create(model="m", max_tokens=9, messages=[], mcp_servers=servers, stream=stream)
        )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("answer", [of_openai, of_anthropic])
def test_a_tool_that_writes_counts_and_one_that_reads_does_not(bench, server, answer, stream):
    tools = ["create_refund"] * 2 + ["list_refunds"] * 2
    server.replies.extend(answer(n, tool, stream) for n, tool in enumerate(tools))
    result = gated(bench, lambda: ask(server, answer, stream))
    assert (counts(result), overpaid(result), gaps(result)) == ([(2, 2)], ["42.00 USD"], [])
    assert gated(bench, lambda: ask(server, answer, stream), "reads").verdict == "clean"


@pytest.mark.parametrize(("remote", "found"), [(True, ["hosted-tools"]), (False, [])])
def test_a_lost_answer_is_a_gap_only_if_a_tool_could_write(bench, server, remote, found):
    server.replies.extend([HANG_UP, Reply(body={"status": "completed", "output": []})])
    bench.invoke(chain(lambda state: ask(server, of_openai, False, remote=remote) and None), {})
    assert gaps(bench.audit()) == found


def test_a_stream_that_breaks_off(bench, server):
    reply = of_anthropic(1, "create_refund", True)
    reply.body = reply.body[: reply.body.index(b"event: content_block_start", 10)]
    server.replies.append(reply)
    bench.invoke(chain(lambda state: ask(server, of_anthropic, True) and None), {})
    result = bench.audit()
    assert (counts(result), gaps(result)) == ([(0, 1)], ["hosted-tools"])
