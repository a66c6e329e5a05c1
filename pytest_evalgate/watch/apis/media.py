"""Inline images, audio and documents, which are too large to keep."""

from hashlib import sha256
from typing import Any

from pytest_evalgate.watch.apis.shapes import Json

_URLS = frozenset({"url", "image_url", "audio_url", "video_url", "file_url", "fileUri"})
_BLOBS = frozenset({"input_audio", "inlineData", "inline_data"})


def without_media(body: Any) -> Any:
    """A copy with "<sha256 HEX>" for each. They are known by their place, so text never is one."""
    return _copy(body, "")


def _copy(value: Any, under: str) -> Any:
    if isinstance(value, list):
        return [_copy(v, under) if isinstance(v, dict | list) else v for v in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _hashed(v) if _is_media(name, v, value, under) else _copy(v, name)
        for name, v in value.items()
    }


def _is_media(name: str, value: Any, holder: Json, under: str) -> bool:
    if name == "images":  # Ollama's, in a message or beside a prompt
        return isinstance(value, list) and ("role" in holder or not under)
    if not isinstance(value, str):
        return False
    match name:
        case "data":
            return under in _BLOBS or holder.get("type") == "base64"
        case "bytes":
            return under == "source"
        case "file_data":
            return under == "file" or holder.get("type") == "input_file"
        case "result":
            return holder.get("type") == "image_generation_call"
        case "inputImage":
            return not under
    return name in _URLS and value.startswith("data:")


def _hashed(value: Any) -> Any:
    if isinstance(value, list):
        return [_hashed(item) for item in value]
    if not isinstance(value, str) or value.startswith("<sha256 "):
        return _copy(value, "")
    return f"<sha256 {sha256(value.encode(errors='surrogatepass')).hexdigest()}>"
