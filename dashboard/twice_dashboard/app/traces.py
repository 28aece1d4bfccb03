"""A value's way from its writer, as the Thread and Compare pages draw it."""

from markupsafe import Markup

from twice_audit.model.values import Spot, Trace
from twice_dashboard.app.markup import Content, prose, tag
from twice_dashboard.app.view import Links
from twice_report import traces as words


def follow_link(links: Links, thread: str, spot: Spot, *text: Content) -> Markup:
    address = links.to(
        "thread", id=thread, tab="value", at=spot.checkpoint, task=spot.task, follow=spot.path
    )
    return tag("a.to-top", text, href=address, title="Follow it to its writer")


def trace_block(trace: Trace, links: Links, thread: str) -> Markup:
    hops = (
        tag(
            "li",
            prose(told),
            " · ",
            tag(
                "a.nowrap.to-top",
                f"step {hop.step}",
                href=links.to("thread", id=thread, tab="checkpoints", at=hop.checkpoint),
            ),
        )
        for hop, told in words.course(trace)
    )
    leads = (
        tag(
            "p.quiet",
            f"{words.LEADS[lead.kind]}: ",
            follow_link(links, thread, lead.spot, lead.path),
            " = ",
            tag("span.value", lead.value),
        )
        for lead in trace.leads
    )
    conclusion = tag("p.writer", tag("strong", prose(words.conclusion(trace))))
    return tag("div.trace", conclusion, tag("ol", hops), leads)
