"""Undoes a reply's `Content-Encoding`."""

import sys
import zlib
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec

LIMIT = 64 * 2**20


def decoded(content_encoding: str, data: bytes) -> bytes | None:
    """As much as an unfinished stream holds. None if it is unreadable, or over `LIMIT` bytes."""
    for name in reversed(content_encoding.lower().replace(",", " ").split()):
        try:
            data = _DECODERS[name](data)
        except Exception:  # an unknown name, or damage, for which each library has its own error
            return None
        if len(data) > LIMIT:
            return None
    return data if len(data) <= LIMIT else None


def _gzip(data: bytes) -> bytes:
    whole = bytearray()
    while len(whole) <= LIMIT:
        member = zlib.decompressobj(16 + zlib.MAX_WBITS)
        whole += member.decompress(data, LIMIT + 1 - len(whole))
        data = member.unused_data
        if not data.startswith(b"\x1f\x8b"):
            break
    return bytes(whole)


def _deflate(data: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, LIMIT + 1)
    except zlib.error:  # some servers leave out zlib's header
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, LIMIT + 1)


def _zstd(data: bytes) -> bytes:
    import zstandard

    reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    whole = bytearray()
    while len(whole) <= LIMIT and (part := reader.read(2**17)):
        whole += part
    return bytes(whole)


def _brotli(data: bytes) -> bytes:
    name = "brotli" if "brotli" in sys.modules or find_spec("brotli") else "brotlicffi"
    decoder, whole = import_module(name).Decompressor(), bytearray()
    for start in range(0, len(data), 32):  # in sips, as older versions take no limit
        whole += decoder.process(data[start : start + 32])
        if len(whole) > LIMIT:
            break
    while len(whole) <= LIMIT and (rest := decoder.process(b"")):
        whole += rest
    return bytes(whole)


_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "zstd": _zstd,
    "br": _brotli,
}
