"""Small apps that run their work again."""

import itertools

from langgraph.graph import END

from tests.bench import RETRY, chain


class Boom(Exception):
    pass


def retried(bench, *actions, thread="t"):
    """One node, which takes each action in an attempt of its own. Returns what they returned."""
    results, attempts = [], itertools.count()

    def pay(state):
        attempt = next(attempts)
        results.append(actions[min(attempt, len(actions) - 1)]())
        if attempt < len(actions) - 1:
            raise Boom

    bench.invoke(chain(pay, retry_policy=RETRY), {}, thread)
    return results


def once_in(folder, action):
    """Takes the action at its first call in any process."""

    def first_time():
        if not (mark := folder / "done").exists():
            mark.touch()
            action()

    return first_time


def fail():
    raise Boom


def paying(post, then=lambda: None):
    def pay(state):
        post()

    def note(state):
        then()

    return chain(pay, note)


def looping(body):
    def pay(state):
        body()
        return {"lap": state["lap"] + 1}

    def check(state):
        pass

    return chain(pay, check).add_conditional_edges(
        "check", lambda s: "pay" if s["lap"] < 3 else END
    )
