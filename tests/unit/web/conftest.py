import pytest
from tests.web_client import serving


@pytest.fixture
def served(home):
    """A server that was started in the project, with echo as the default agent."""
    home.write(home.config_dir / "config.toml", 'agent = "echo"\n')
    with serving(home) as server:
        yield server
