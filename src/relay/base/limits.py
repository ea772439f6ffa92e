"""The limits and fixed words on the wire, which the Worker and its clients both keep to."""

PING, PONG = "ping", "pong"  # on a WebSocket, as text

MAX_BODY = 64 * 1024  # bytes, of a call or of published text
MAX_PAYLOAD = 1024 * 1024  # bytes, of a webhook's body
MAX_KEPT_HEADERS = 8 * 1024  # bytes, of all of a webhook's headers that are kept

KEPT_OUTPUT = 10_000  # bytes, at the end of a job's output

MAX_SUBJECT, MAX_SUMMARY = 120, 200  # characters, of an event

DEFAULT_PAGE, MAX_PAGE = 50, 200  # items in one answer to a listing
LONGEST_WAIT_SEC = 50  # of one call, which is under the minute that proxies and MCP clients allow
MAX_LIVE_ANSWER = 256 * 1024  # to a slash command or an interaction

# One call of an import must hold a whole payload as base64. Parsing that many bytes of small values
# would fill the heap, so values are limited too.
MAX_IMPORT_RECORDS, MAX_IMPORT_BYTES, MAX_IMPORT_VALUES = 500, 1536 * 1024, 40_000
