"""What each subscription is owed, worked out from what callers and receivers did.

It imports nothing of relay's, and knows of no cursor, range or record.
"""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Entry:
    source: str  # `slack` for a bell
    kind: str
    seq: int
    at: int
    channel: str | None = None
    colour: str | None = None  # a field of its data or its payload
    poison: bool = False  # No receiver accepts it.
    stored: bool = True


@dataclass
class Account:
    id: int
    app: str
    source: str | None
    kind: str | None
    original: bool
    colour: str | None = None  # that its `where` asks for
    owed: set = field(default_factory=set)  # These must be shown as pending or dead.
    # These may be too, as when they were accepted just before a crash.
    doubtful: set = field(default_factory=set)
    # A notification cannot be retried, so these may stay dead: refused, or owed in a backup.
    given_up: set = field(default_factory=set)

    @property
    def is_notification(self):
        return self.app == "relay"

    def settle(self, entries, *, for_certain):
        self.owed -= entries
        self.doubtful = self.doubtful - entries if for_certain else self.doubtful | entries


class Oracle:
    def __init__(self, hooks):
        self.hooks = hooks
        self.entries = []
        self.accounts = {}
        self.scopes = {}  # by app: its sources and its channels, together
        self.revoked = set()
        self.any_erased = False  # A `where` then counts as dead whatever it can no longer judge.

    def matches(self, account, entry):
        """As things are now."""
        scope = self.scopes.get(account.app)
        if account.app in self.revoked:
            return False
        if scope is not None and (entry.channel or entry.source) not in scope:
            return False
        only_by_name = ["slack"] if account.is_notification else ["slack", *self.hooks]
        if account.source is None and entry.source in only_by_name:
            return False
        under_kind = not account.kind or f"{entry.kind}.".startswith(f"{account.kind}.")
        has_source = not account.source or entry.source in account.source.split(",")
        return has_source and under_kind and account.colour in (None, entry.colour)

    def append(self, entry):
        self.entries.append(entry)
        for account in self.accounts.values():
            if self.matches(account, entry):
                account.owed.add(entry)

    def find(self, is_bell, seq):
        return next(
            each
            for each in reversed(self.entries)
            if (each.source == "slack") == is_bell and each.seq == seq
        )

    def audit(self, shown):
        """`shown` is a subscription or a notification, as the API gives it."""
        account = self.accounts[shown["id"]]
        counted = shown["pending"] + shown["dead"]
        is_exact = not (shown["pending_more"] or shown["dead_more"])
        assert counted >= len(account.owed) or not is_exact, f"an entry is lost: {shown}"
        most = len(account.owed | account.doubtful)
        has_most = is_exact and not (
            self.any_erased and account.colour and "github" in account.source
        )
        assert counted <= most or not has_most, f"an entry is counted twice: {shown}"
        assert is_exact or account.source == "slack", f"only bells go uncounted: {shown}"
