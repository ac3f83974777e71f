"""Fixtures for pytest. Load them with `pytest_plugins = ["pisub.testing.fixtures"]` in `conftest.py`."""

from collections.abc import Iterator

import pytest

from pisub.testing.home import Home
from pisub.testing.model.server import ScriptedModel


@pytest.fixture
def home() -> Iterator[Home]:
    """A scratch home. The test fails if it leaves a process behind."""
    with Home() as scratch:
        yield scratch


@pytest.fixture
def active_home(home: Home) -> Iterator[Home]:
    """The scratch home, with this process inside it."""
    with home.active():
        yield home


@pytest.fixture
def model(home: Home) -> ScriptedModel:
    """The scripted model that `home.use` points agents at."""
    return home.model
