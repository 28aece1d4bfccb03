"""Calls of language models, described by OpenTelemetry's conventions for generative AI."""

import re
from urllib.parse import unquote

from twice.formats import attributes as names
from twice.formats.http.content import Fields
from twice.formats.http.outgoing import Outgoing
from twice.formats.otlp import Attributes

# A path, the operation, and whose API it is. Other services use some of these paths too, so the
# request must also name a model, in its path or its body, unless the path is marked certain.
_ROUTES = [
    (re.compile(pattern), operation, provider)
    for pattern, operation, provider in (
        (r"/deployments/(?P<model>[^/]+)/(chat/)?completions$", "chat", "azure.ai.openai"),
        (r"/chat/completions(?P<certain>)$", "chat", "openai"),
        (r"/responses$", "chat", "openai"),
        (r"/completions$", "text_completion", "openai"),
        (r"/v1/images/(generations|edits)(?P<certain>)$", "generate_content", "openai"),
        (r"/v1/audio/(speech|trans[a-z]+)(?P<certain>)$", "generate_content", "openai"),
        (r"/v1/messages$", "chat", "anthropic"),
        (r"/(?P<model>[^/]+):(streamG|g)enerateContent$", "generate_content", "gcp.gemini"),
        (r"/models/(?P<model>[^/]+):(streamRawP|rawP|p)redict$", "chat", "gcp.vertex_ai"),
        (r"^/model/(?P<model>[^/]+)/(converse|invoke)(-[a-z-]*stream)?$", "chat", "aws.bedrock"),
        (r"/api/chat$", "chat", "ollama"),
        (r"/api/generate$", "text_completion", "ollama"),
        (r"/v[12]/chat$", "chat", "cohere"),
    )
]
_TOOL = re.compile(r"tools\.\d+\.type")
_COUNT = re.compile(r"[0-9]{1,18}")
_MODEL_NAME = re.compile(r"[\w.:/@-]{1,200}")
_TOKENS = {
    names.INPUT_TOKENS: "*usage.input_tokens|usage.prompt_tokens|usage.inputTokens"
    "|usageMetadata.promptTokenCount|prompt_eval_count",
    names.OUTPUT_TOKENS: "*usage.output_tokens|usage.completion_tokens|usage.outputTokens"
    "|usageMetadata.candidatesTokenCount|eval_count",
}


def model_call(request: Outgoing) -> Attributes | None:
    for pattern, operation, provider in _ROUTES:
        if request.method == "POST" and (found := pattern.search(request.path.rstrip("/"))):
            model = unquote(found.groupdict().get("model", "")) or request.fields.get("model")
            if model or "certain" in pattern.groupindex:
                return {
                    names.OPERATION: operation,
                    names.MODEL_PROVIDER: provider,
                    names.MODEL: _model_name(model or ""),
                }
    return None


def offers_remote_tools(request: Outgoing) -> bool:
    """Whether it names an MCP server, other than for its read-only tools."""
    if b"mcp" not in (request.body or b"") and "content-encoding" not in request.headers:
        return False
    fields = request.fields
    servers = (name for name, value in fields.pairs if value == "mcp" and _TOOL.fullmatch(name))
    limits = (fields.get(f"{name.removesuffix('type')}allowed_tools.read_only") for name in servers)
    return any(limit != "True" for limit in limits) or bool(fields.get("mcp_servers.0.url"))


def model_answer(fields: Fields) -> Attributes:
    counts = {name: fields.get(places) or "" for name, places in _TOKENS.items()}
    return {
        names.RESPONSE_MODEL: _model_name(fields.get("model|modelVersion|message.model") or ""),
        **{name: int(count) for name, count in counts.items() if _COUNT.fullmatch(count)},
    }


def _model_name(text: str) -> str | None:
    return text if _MODEL_NAME.fullmatch(text) else None
