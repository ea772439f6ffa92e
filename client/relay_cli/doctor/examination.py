"""The order of the checks, who each one asks as, and what it learns for those after it.

Nothing here changes a relay, except that the bell check rings one bell.
"""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

from relay import __version__
from relay_cli.display import Record
from relay_cli.display.phrases import counted
from relay_cli.doctor import checks, once
from relay_cli.doctor.findings import Finding, Skipped, Status
from relay_cli.slack import posting
from relay_client import Refused, Relay, RelayError

Check = Callable[[], Awaitable[str]]


@dataclass(frozen=True, repr=False)
class Credentials:
    tokens: dict[str, str] = field(default_factory=dict)  # by the variable or option it came from
    app: str = ""
    key: str = ""
    signing_secret: str = ""
    team_id: str = ""


class Examination:
    def __init__(self, url: str, credentials: Credentials) -> None:
        self._url = url
        self._given = credentials
        self._open = AsyncExitStack()
        self._by_tier: dict[str, Relay] = {}
        self._is_older = False  # whether the relay is older than this command
        self._health: Record = {}
        self._signature_status = Status.NOT_TRIED
        self._bell_seq: int | None = None

    async def findings(self) -> AsyncGenerator[Finding]:
        async with self._open:
            anonymous = await self._open.enter_async_context(Relay(self._url))
            version = await self._version(anonymous)
            yield version
            if version.status is Status.FAILED:
                return
            for name, identify in self._credential_checks(anonymous).items():
                yield await self._attempt(name, identify)
            for finding in await self._health_findings():
                yield finding
            signature = await self._attempt("Slack's signature", self._signature)
            yield signature
            self._signature_status = signature.status
            features: dict[str, Check] = {
                "bell": self._bell,
                "replay": lambda: checks.bells(self._member(), "websocket", self._bell_seq),
                "SSE": lambda: checks.bells(self._member(), "sse", self._bell_seq),
                "event listing": lambda: checks.event_listing(self._reader()),
                "event stream": lambda: checks.event_stream(self._reader()),
                "page": lambda: checks.page(anonymous, self._as("admin", "user", "agent")),
                "MCP": lambda: checks.mcp(self._reader()),
                "served files": lambda: checks.served_files(anonymous),
                "hooks": lambda: checks.hooks(self._admin(), anonymous),
                "admin's listings": self._admin_listings,
            }
            for name, check in features.items():
                yield await self._attempt(name, check)
            yield await self._monitors()

    async def _version(self, anonymous: Relay) -> Finding:
        found = await self._attempt("relay", lambda: checks.version(anonymous))
        if found.status is Status.FAILED:
            return found
        running = f"Version {found.detail} answers at {anonymous.url}."
        if found.detail == __version__:
            return Finding("relay", Status.OK, running)
        self._is_older = _numbers_in(found.detail) < _numbers_in(__version__)
        older = "the relay" if self._is_older else "the command"
        advice = f"This command is {__version__}, so update {older}."
        return Finding("relay", Status.WARNING, f"{running} {advice}")

    async def _attempt(self, name: str, check: Check) -> Finding:
        try:
            return Finding(name, Status.OK, await check())
        except Skipped as reason:
            return Finding(name, reason.status, str(reason))
        except RelayError as error:
            if self._is_older and isinstance(error, Refused) and error.code == "not_found":
                lacking = "The relay is older than this command, and does not have this."
                return Finding(name, Status.NOT_TRIED, lacking)
            return Finding(name, Status.FAILED, str(error))
        except (LookupError, TypeError, ValueError):
            return Finding(name, Status.FAILED, "The answer is not a relay's. Check the URL.")

    # Who is asking

    def _credential_checks(self, anonymous: Relay) -> dict[str, Check]:
        given = self._given
        found: dict[str, Check] = {
            name: partial(self._identify, name, token) for name, token in given.tokens.items()
        }
        if given.app and given.key:
            found["RELAY_KEY"] = partial(self._identify, "RELAY_KEY", app=given.app, key=given.key)
        return found or {"tokens": partial(self._without_credentials, anonymous)}

    async def _identify(self, name: str, token: str = "", app: str = "", key: str = "") -> str:
        relay = await self._open.enter_async_context(Relay(self._url, token, app=app, key=key))
        try:
            tier = (await relay.me())["tier"]
        except Refused as refusal:
            if refusal.code == "unauthorized" and token:
                secret = name if name == "RELAY_ADMIN_TOKEN" else "RELAY_TOKEN"
                refusal.advise(f"Copy it again, or run `npx wrangler secret put {secret}`.")
            raise
        self._by_tier[tier] = relay
        if name == "RELAY_ADMIN_TOKEN" and tier != "admin":
            raise RelayError(f"Its tier is {tier}, not admin. Set it to an admin's token.")
        return f"It is accepted, with the tier {tier}."

    async def _without_credentials(self, anonymous: Relay) -> str:
        try:
            self._by_tier[(await anonymous.me())["tier"]] = anonymous  # on a public relay
        except Refused as refusal:
            if refusal.code != "unauthorized":
                raise
        raise Skipped("Set RELAY_TOKEN, and RELAY_ADMIN_TOKEN if the relay has one.")

    def _as(self, *tiers: str) -> Relay | None:
        """The client for the first of these tiers whose credential was accepted."""
        return next((self._by_tier[tier] for tier in tiers if tier in self._by_tier), None)

    def _member(self) -> Relay:
        """A user or an admin, which are the tiers that may read bells and /health."""
        if relay := self._as("user", "admin"):
            return relay
        raise Skipped("It needs a user's or an admin's token, such as RELAY_TOKEN.")

    def _admin(self) -> Relay:
        if relay := self._as("admin"):
            return relay
        if self._is_disabled("admin"):
            raise Skipped("The relay has no RELAY_ADMIN_TOKEN.", Status.NOT_CONFIGURED)
        raise Skipped("It needs an admin's token, such as RELAY_ADMIN_TOKEN.")

    def _reader(self) -> Relay:
        """Any caller that may read events. Without one, the check is skipped as `_member` says."""
        return self._as("user", "admin", "agent", "app", "anon") or self._member()

    def _is_disabled(self, endpoint: str) -> bool:
        """Whether /health says so. If that could not be read, nothing counts as disabled."""
        return self._health.get("doors", {}).get(endpoint) is False

    # Checks that depend on what came before

    async def _health_findings(self) -> list[Finding]:
        async def read() -> str:
            self._health = await self._member().health()
            if not self._health["ok"]:
                raise RelayError("The relay says that it is not healthy.")
            return "The relay reports no problem."

        overall = await self._attempt("health", read)
        problems = self._health.get("problems", {}).values()
        failures = [Finding("health", Status.FAILED, problem) for problem in problems]
        warnings = [
            Finding("health", Status.WARNING, warning)
            for warning in self._health.get("warnings", [])
        ]
        if failures:  # They say more than that the relay is not healthy.
            return failures + warnings
        return [overall, *warnings]

    async def _signature(self) -> str:
        if secret := self._given.signing_secret:
            return await checks.slack_signature(self._url, secret)
        if self._is_disabled("slack"):
            raise Skipped("The relay has no SLACK_SIGNING_SECRET.", Status.NOT_CONFIGURED)
        raise Skipped("Set SLACK_SIGNING_SECRET to the secret that the relay has.")

    async def _bell(self) -> str:
        if self._signature_status is Status.NOT_CONFIGURED:
            raise Skipped("Slack is not set up.", Status.NOT_CONFIGURED)
        if self._signature_status is not Status.OK:
            raise Skipped("It needs the relay's SLACK_SIGNING_SECRET.")
        member, team = self._member(), self._given.team_id
        try:
            body = posting.sample_event(team)
            frame = await once.ring_and_hear(member, self._given.signing_secret, body)
        except once.NothingRang:
            if team:
                raise RelayError(
                    f"The relay's SLACK_TEAM_ID is not {team}. Make the two agree."
                ) from None
            raise Skipped("The relay takes one workspace only. Set SLACK_TEAM_ID.") from None
        self._bell_seq = frame["seq"]
        return f"A signed event came out of /ws as bell {frame['seq']}."

    async def _monitors(self) -> Finding:
        """Warn if no one would be told of their alerts. /health names those that are down."""
        notice = None

        async def count() -> str:
            nonlocal notice
            listed = await self._admin().list_monitors()
            notice = listed["notice"]
            return f"It has {counted(len(listed['monitors']), 'monitor')}."

        finding = await self._attempt("monitors", count)
        return Finding("monitors", Status.WARNING, notice) if notice else finding

    async def _admin_listings(self) -> str:
        admin = self._admin()
        if self._is_disabled("apps"):
            raise Skipped("The relay has no RELAY_IDENTITY_KEY.", Status.NOT_CONFIGURED)
        return await checks.admin_listings(admin)


def _numbers_in(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", version)]
