"""What every group of `Relay`'s methods is built on."""

from typing import Any
from urllib.parse import quote

from relay_client.session import Session


class Calls:
    session: Session

    async def _api(self, method: str, *segments: object, **fields: Any) -> Any:
        return await self.session.call(method, api_path(*segments), fields)


def api_path(*segments: object) -> str:
    # Dots too, or an id of ".." would name another path.
    return "/api/" + "/".join(quote(str(s), safe="").replace(".", "%252E") for s in segments)
