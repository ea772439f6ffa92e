"""How the relay's answers are shown to a person: safe text, phrases, and the tables' columns."""

from relay_cli.display.text import Record, cell, plain, plain_lines, safe_json

__all__ = ["Record", "cell", "plain", "plain_lines", "safe_json"]
