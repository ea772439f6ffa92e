"""Reads and checks what OAuth clients send, by MCP's authorization spec and the RFCs that it names.

https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization

Nothing here touches storage. The tokens are in `relay.auth.oauth_tokens`, and what approving and
refreshing change is in `relay.actions.authorizing` and `relay.actions.tokens`.
"""
