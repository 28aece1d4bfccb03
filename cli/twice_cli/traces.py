"""A value's way from its writer, as `twice show` and `twice compare` print it."""

from rich.console import Console

from twice_audit.model.values import Trace
from twice_cli.terminal import plain, print_indented
from twice_report import traces as words


def print_trace(out: Console, title: str, trace: Trace) -> None:
    out.print(plain(f"{title}: {trace.value}", "bold"))
    print_indented(out, plain(words.conclusion(trace), "cyan"), "  ")
    for hop, told in words.course(trace) if len(trace.hops) > 1 else ():
        print_indented(out, plain(told), f"    step {hop.step:<4}")
    for lead in trace.leads:
        told = f"{words.LEADS[lead.kind]}: {lead.path} = {lead.value}"
        print_indented(out, plain(told, "dim"), "  ")
