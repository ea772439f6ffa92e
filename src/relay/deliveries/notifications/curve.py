"""The two facts about the curve P-256 that Web Crypto does not give: whether a point is on it, and
the public key of a private one. The constants are those of SEC 2, section 2.4.2.

None of this takes constant time. It handles one private key, once in an isolate's life.
"""

from functools import lru_cache
from typing import NamedTuple

SIZE = 32  # bytes, of a coordinate or a private key

_PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1
_B = 0x5AC635D8AA3A93E7B3EBBD55769886BC651D06B0CC53B0F63BCE3C3E27D2604B
_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
_UNCOMPRESSED = b"\x04"


class _Point(NamedTuple):
    x: int
    y: int


_GENERATOR = _Point(
    0x6B17D1F2E12C4247F8BCE6E563A440F277037D812DEB33A0F4A13945D898C296,
    0x4FE342E2FE1A7F9B8EE7EB4A7C0F9E162BCE33576B315ECECBB6406837BF51F5,
)


class KeyPair(NamedTuple):
    private: bytes
    public: bytes  # uncompressed: a 4, and then x and y

    def __repr__(self) -> str:
        return "<key pair>"


@lru_cache(maxsize=1)
def key_pair_from(seed: bytes) -> KeyPair:
    """The seed must be much longer than a key, so that every key is as likely."""
    private = int.from_bytes(seed) % (_ORDER - 1) + 1
    point = _GENERATOR
    for bit in f"{private:b}"[1:]:  # Multiply the generator by the key, by doubling and adding.
        point = _add(point, point)
        if bit == "1":
            point = _add(point, _GENERATOR)
    public = _UNCOMPRESSED + point.x.to_bytes(SIZE) + point.y.to_bytes(SIZE)
    return KeyPair(private.to_bytes(SIZE), public)


def is_public_key(key: bytes) -> bool:
    if len(key) != 1 + 2 * SIZE or not key.startswith(_UNCOMPRESSED):
        return False
    x, y = int.from_bytes(key[1 : 1 + SIZE]), int.from_bytes(key[1 + SIZE :])
    return max(x, y) < _PRIME and (y * y - x**3 + 3 * x - _B) % _PRIME == 0


def _add(first: _Point, second: _Point) -> _Point:
    """No sum here is the point at infinity, since a private key is below the order."""
    if first == second:
        slope = 3 * (first.x**2 - 1) * pow(2 * first.y, -1, _PRIME)
    else:
        slope = (second.y - first.y) * pow(second.x - first.x, -1, _PRIME)
    x = (slope * slope - first.x - second.x) % _PRIME
    return _Point(x, (slope * (first.x - x) - first.y) % _PRIME)
