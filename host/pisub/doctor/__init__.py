"""What is installed, and what is wrong with it."""

from pisub.doctor.checks import Check, examine
from pisub.doctor.inventory import AgentInfo, list_agents

__all__ = ["AgentInfo", "Check", "examine", "list_agents"]
