"""Run agent CLIs as supervised children, and search everything they did."""
