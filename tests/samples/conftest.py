import pytest

from twice_samples.demo import record_demo


@pytest.fixture(scope="session")
def demo_cases(tmp_path_factory):
    """The folder of one recorded demo. A test that changes it works on a copy."""
    folder = tmp_path_factory.mktemp("demo")
    record_demo(folder, print)
    return folder
