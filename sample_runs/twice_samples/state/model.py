"""A stand-in for a language model, so that no sample needs an API key."""

from typing import Any

from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage


def scripted_model(*replies: AIMessage) -> BaseChatModel:
    """A model that gives these replies in turn, whatever it is asked."""
    return GenericFakeChatModel(messages=iter(replies))


def tool_call(number: int, tool: str, **arguments: Any) -> AIMessage:
    call = {"id": f"call-{number}", "name": tool, "args": arguments}
    return AIMessage("", id=f"reply-{number}", tool_calls=[call])
