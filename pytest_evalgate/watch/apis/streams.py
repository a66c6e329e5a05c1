"""The ways in which a reply is cut into JSON events. One that is still arriving is left out."""

import json
import re
import struct
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from pytest_evalgate.watch.apis.loose import objs, parsed
from pytest_evalgate.watch.apis.shapes import Json

_ARRAY_GAP = re.compile(r"\s*[\[,]\s*")


class Events(NamedTuple):
    items: list[Json]
    sound: bool  # no event was garbled
    done: bool = False  # OpenAI's `[DONE]` came


def is_plain(body: bytes) -> bool:
    """The body decides, since some servers ignore `stream`, or mislabel what they send."""
    return body.lstrip()[:1] == b"{"


def each_parsed(payloads: list[bytes]) -> Events:
    values = parsed(b"[%b]" % b",".join(payloads))  # twice as quick as one by one
    if not isinstance(values, list) or len(values) != len(payloads):
        values = [parsed(payload) for payload in payloads]
    items = objs(values)
    return Events(items, len(items) == len(payloads))


def server_sent(body: bytes) -> Events:
    if b"\r" in body:
        body = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    *blocks, rest = body.removeprefix(b"\xef\xbb\xbf").split(b"\n\n")
    payloads = [
        data
        for block in blocks
        if (data := block[6:] if block[:6] == b"data: " and 10 not in block else _data(block))
    ]
    if b"[DONE]" in payloads:
        return each_parsed(payloads[: payloads.index(b"[DONE]")])._replace(done=True)
    return each_parsed(payloads)._replace(done=_data(rest) == b"[DONE]")


def _data(block: bytes) -> bytes:
    return b"\n".join([line[5:] for line in block.split(b"\n") if line[:5] == b"data:"]).strip()


def json_lines(body: bytes) -> Events:
    if isinstance(lone := parsed(body), dict):
        return Events([lone], True)
    return each_parsed([line for line in body.split(b"\n") if line.strip()])


def json_array(body: bytes) -> Events:
    if isinstance(values := parsed(body), list):
        return Events(items := objs(values), len(items) == len(values))
    text, at, values = body.decode(errors="replace"), 0, []
    decode = json.JSONDecoder().raw_decode
    while gap := _ARRAY_GAP.match(text, at):
        try:
            value, at = decode(text, gap.end())
        except ValueError:
            break
        values.append(value)
    return Events(objs(values), False)


def aws_events(body: bytes) -> Events:
    """Each as {its type: its payload}, where any error's type is "error".

    A frame has its length, its headers' length, a checksum, headers, payload and a checksum.
    """
    kinds, payloads, at = [], [], 0
    while at + 16 <= len(body):
        size, head = struct.unpack_from(">II", body, at)
        frame = body[at : at + size]
        if not 16 + head <= size == len(frame) or crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
            break
        kinds.append(_event_type(frame[12 : 12 + head]))
        payloads.append(frame[12 + head : -4] or b"{}")
        at += size
    items, sound, _ = each_parsed(payloads)
    if not sound:
        return Events([], False)
    return Events([{k: item} for k, item in zip(kinds, items, strict=True)], at == len(body))


@lru_cache(maxsize=64)
def _event_type(headers: bytes) -> str:
    # 7 marks a string, which follows its length in two bytes. An error has no event type.
    _, found, rest = headers.partition(b"\x0b:event-type\x07")
    return rest[2 : 2 + int.from_bytes(rest[:2])].decode(errors="replace") if found else "error"
