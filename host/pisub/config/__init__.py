"""The user's and the project's settings."""

from pisub.config.load import load_config
from pisub.config.schema import AgentSettings, Config

__all__ = ["AgentSettings", "Config", "load_config"]
