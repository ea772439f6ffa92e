"""Phrases that several senders' headlines share."""

import re

SHORT_COMMIT = 7  # characters, as git shows one

_PAST_TENSES = {
    "add": "added",
    "cancel": "cancelled",
    "connect": "connected",
    "destroy": "deleted",
    "disconnect": "disconnected",
    "finish": "finished",
    "open": "opened",
    "publish": "published",
    "reopen": "reopened",
    "request": "requested",
    "uninstall": "uninstalled",
} | {
    verb: f"{verb}d"
    for verb in (
        *("activate", "approve", "close", "complete", "create", "deactivate", "decline", "delete"),
        *("disable", "enable", "merge", "remove", "rename", "restore", "revoke", "update"),
    )
}


def words(name: str) -> str:
    """`IssueLabel`, `issue_label` and `issue.label` are all "issue label"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_./:]", " ", name).lower().strip()


def past_tense(action: str) -> str:
    """An action that is not a known verb stays as the sender has it."""
    return _PAST_TENSES.get(action.lower()) or words(action)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the capitals of names alone."""
    return text[:1].upper() + text[1:]


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def phrase(*parts: str) -> str:
    return " ".join(filter(None, parts))


def listed(*facts: str) -> str:
    return ", ".join(filter(None, facts))


def titled(what: str, title: str) -> str:
    return ": ".join(filter(None, (what, title)))


def prefixed(prefix: str, value: str) -> str:
    """Nothing, if there is no value."""
    return f"{prefix}{value}" if value else ""


def by(name: str) -> str:
    """Some senders call an account that has no name by its email address."""
    return "" if "@" in name else prefixed("by ", name)


def at_commit(branch: str, commit: str, title: str) -> str:
    """`main at 3484a3f: Fix the login`. The title is last, since a long summary loses its end."""
    place = " at ".join(filter(None, (branch, commit[:SHORT_COMMIT])))
    return titled(place, first_line(title))


def ref_in_words(ref: str) -> str:
    """`refs/heads/main` is "branch main"."""
    if ref.startswith("refs/tags/"):
        return f"tag {ref.removeprefix('refs/tags/')}"
    return phrase("branch", ref.removeprefix("refs/heads/"))
