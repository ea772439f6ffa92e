"""What every group of `Relay`'s methods is built on."""

from typing import Any
from urllib.parse import quote

from relay_client.session import Session


class Calls:
    session: Session

    async def _api(self, method: str, *segments: object, **fields: Any) -> Any:
        return await self.session.call(method, api_path(*segments), fields)


def api_path(*segments: object) -> str:
    return "/api/" + "/".join(map(_escaped, segments))


def _escaped(segment: object) -> str:
    # An id of ".." would name another path. A dot is escaped twice, since URL parsers take %2E
    # for a dot too.
    return quote(str(segment), safe="").replace(".", "%252E")
