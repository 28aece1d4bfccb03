"""Small graphs that show how LangGraph merges state, and how that goes wrong."""

from twice_samples.state.city_events import city_events
from twice_samples.state.reducers import reducers, reviewers, reviewers_no_reducer, text
from twice_samples.state.runner import Sample
from twice_samples.state.support import support, support_miswired
from twice_samples.state.trails import echo, pruning
from twice_samples.state.trip import trip

# By the id of the thread that each is run on.
SAMPLES: dict[str, Sample] = {
    "reducers": reducers,
    "reviewers": reviewers,
    "reviewers-no-reducer": reviewers_no_reducer,
    "pruning": pruning,
    "echo": echo,
    "text": text,
    "trip": trip,
    "city-events": city_events,
    "support": support,
    "support-miswired": support_miswired,
}
