from importlib.metadata import version

import pytest
from packaging.version import Version


def langgraph_is_at_least(release):
    return Version(version("langgraph")) >= Version(release)


def needs_langgraph(oldest):
    """For a feature that older releases in CI's matrix do not have."""
    return pytest.mark.skipif(not langgraph_is_at_least(oldest), reason=f"new in {oldest}")
