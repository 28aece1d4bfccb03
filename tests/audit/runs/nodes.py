"""Nodes that make a graph run work again."""

from collections import Counter

from langgraph.types import Command, interrupt

YES = Command(resume="yes")


def failing(times, action=lambda: None):
    """A node `pay` that acts and then raises, its first few times."""
    runs = Counter()

    def pay(state):
        action()
        runs["pay"] += 1
        if runs["pay"] <= times:
            raise ConnectionError("after paying")

    return pay


def gate(state):
    interrupt("approve?")
