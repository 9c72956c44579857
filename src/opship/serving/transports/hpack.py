"""HPACK, the compression of HTTP/2's headers (RFC 7541). Requests may use all of it, and replies use none."""

import re
from collections.abc import Collection
from functools import lru_cache

MAX_HEAD_BYTES = 64 * 2**10
NO_TABLE = b"\x20"
"""The start of a first reply. It says that no table is kept, whatever size the client allows for one."""

_TABLE_BYTES, _BYTES_OF_AN_ENTRY = 4096, 32
_STATIC_FIELDS = b""":authority :method=GET :method=POST :path=/ :path=/index.html :scheme=http :scheme=https
    :status=200 :status=204 :status=206 :status=304 :status=400 :status=404 :status=500 accept-charset
    accept-encoding=gzip,_deflate accept-language accept-ranges accept access-control-allow-origin age allow
    authorization cache-control content-disposition content-encoding content-language content-length content-location
    content-range content-type cookie date etag expect expires from host if-match if-modified-since if-none-match
    if-range if-unmodified-since last-modified link location max-forwards proxy-authenticate proxy-authorization range
    referer refresh retry-after server set-cookie strict-transport-security transfer-encoding user-agent vary via
    www-authenticate"""
_STATIC = [field.replace(b"_", b" ").partition(b"=")[::2] for field in _STATIC_FIELDS.split()]
# The Huffman code is canonical, so the bytes that have each length settle it.
_BYTES_BY_BITS = {
    5: b"012aceiost",
    6: b" %-./3456789=A_bdfghlmnpru",
    7: b":BCDEFGHIJKLMNOPQRSTUVWYjkqvwxyz",
    8: b"&*,;XZ",
    10: b'!"()?',
    11: b"'+|",
    12: b"#>",
    13: b"\0$@[]~",
    14: b"^}",
    15: b"<`{",
    19: bytes.fromhex("5c c3 d0"),
    20: bytes.fromhex("80 82 83 a2 b8 c2 e0 e2"),
    21: bytes.fromhex("99 a1 a7 ac b0 b1 b3 d1 d8 d9 e3 e5 e6"),
    22: bytes.fromhex("81 84 85 86 88 92 9a 9c a0 a3 a4 a9 aa ad b2 b5 b9 ba bb bd be c4 c6 e4 e8 e9"),
    23: bytes.fromhex("01 87 89 8a 8b 8c 8d 8f 93 95 96 97 98 9b 9d 9e a5 a6 a8 ae af b4 b6 b7 bc bf c5 e7 ef"),
    24: bytes.fromhex("09 8e 90 91 94 9f ab ce d7 e1 ec ed"),
    25: bytes.fromhex("c7 cf ea eb"),
    26: bytes.fromhex("c0 c1 c8 c9 ca cd d2 d5 da db ee f0 f2 f3 ff"),
    27: bytes.fromhex("cb cc d3 d4 d6 dd de df f1 f4 f5 f6 f7 f8 fa fb fc fd fe"),
    28: bytes.fromhex("02 03 04 05 06 07 08 0b 0c 0e 0f 10 11 12 13 14 15 17 18 19 1a 1b 1c 1d 1e 1f 7f dc f9"),
    30: bytes.fromhex("0a 0d 16"),
}
_LONGEST_KEPT_STRING = 200


class HeaderError(Exception):
    """A block of headers is damaged or too large. The table is then unknown, so its connection cannot go on."""


class Decoder:
    """The reader of one connection's headers."""

    def __init__(self) -> None:
        self._table = [(b"", b""), *_STATIC]
        self._size, self._limit = 0, _TABLE_BYTES

    def decode(self, block: bytes) -> dict[bytes, bytes]:
        """Return a block's headers. Of those with one name, the last counts."""
        headers, table, at, size = {}, self._table, 0, 0
        try:
            while at < len(block):
                if (first := block[at]) >= 0x80:
                    index, at = (first - 0x80, at + 1) if first < 0xFF else _integer(block, at, 0x7F)
                    name, value = table[index or len(table)]
                elif first >> 5 == 1:
                    self._limit, at = _integer(block, at, 0x1F)
                    if self._limit > _TABLE_BYTES:
                        raise HeaderError(f"The table of headers should have at most {_TABLE_BYTES} bytes.")
                    self._evict()
                    continue
                else:
                    index, at = _integer(block, at, 0x3F if first & 0x40 else 0x0F)
                    name, at = (table[index][0], at) if index else _string(block, at)
                    value, at = _string(block, at)
                    if first & 0x40:
                        table.insert(1 + len(_STATIC), (name, value))
                        self._size += len(name) + len(value) + _BYTES_OF_AN_ENTRY
                        self._evict()
                headers[name] = value
                if (size := size + len(name) + len(value) + _BYTES_OF_AN_ENTRY) > MAX_HEAD_BYTES:
                    raise HeaderError(f"The headers should be at most {MAX_HEAD_BYTES} bytes.")
        except LookupError:
            raise HeaderError("The headers are not valid HPACK.") from None
        return headers

    def _evict(self) -> None:
        while self._size > self._limit:
            self._size -= sum(map(len, self._table.pop())) + _BYTES_OF_AN_ENTRY


def encode(name: bytes, value: bytes) -> bytes:
    """Return one header, spelt out."""
    return b"\0%b%b%b%b" % (_length(len(name)), name, _length(len(value)), value)


@lru_cache(maxsize=256)
def _length(number: int) -> bytes:
    if number < 0x7F:
        return bytes([number])
    digits, number = [0x7F], number - 0x7F
    while number >= 0x80:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])


def _integer(block: bytes, at: int, mask: int) -> tuple[int, int]:
    """Return the number that starts in the `mask` of a byte, and where it ends."""
    if (number := block[at] & mask) < mask:
        return number, at + 1
    for place in range(1, 6):
        number += (block[at + place] & 0x7F) << 7 * (place - 1)
        if block[at + place] < 0x80:
            return number, at + place + 1
    raise LookupError


def _string(block: bytes, at: int) -> tuple[bytes, int]:
    length, start = _integer(block, at, 0x7F)
    if len(content := block[start : start + length]) < length:
        raise LookupError
    if block[at] & 0x80 and content:
        content = (_kept_text if length <= _LONGEST_KEPT_STRING else _text)(content)
    return content, start + length


def _text(coded: bytes) -> bytes:
    """Undo the Huffman code. A regular expression walks its tree several times as quickly as a loop would."""
    codes = _NEXT_CODE.findall(f"{int.from_bytes(coded):0{8 * len(coded)}b}")
    if codes[-1] in "1" * 7:  # No code is all ones, so this is what fills the last byte.
        codes.pop()
    return bytes(map(_BYTE_OF_CODE.__getitem__, codes))


def _codes() -> dict[str, int]:
    codes, next_code = {}, 0
    for bits, members in _BYTES_BY_BITS.items():
        for byte in members:
            codes[f"{next_code:030b}"[:bits]] = byte
            next_code += 1 << 30 - bits
    return codes


def _tree(codes: Collection[str]) -> str:
    branches = [bit + _tree(rest) for bit in "01" if (rest := [one[1:] for one in codes if one[:1] == bit])]
    return f"(?:{'|'.join(branches)})" if branches else ""


_BYTE_OF_CODE = _codes()
_NEXT_CODE = re.compile(f"{_tree(_BYTE_OF_CODE)}|.+")
_kept_text = lru_cache(maxsize=256)(_text)
