import pytest
from tests.mcp_client import McpClient


@pytest.fixture
def parent(home):
    """A client of a server that was started in the project, with echo as the default agent."""
    home.write(home.config_dir / "config.toml", 'agent = "echo"\n')
    with McpClient(home) as client:
        yield client
