"""JSON members of a zip archive, also those in Zstandard, which zipfile lacks before 3.14.

Its backport stops after a member's first frame, and Inspect writes a large member as several.
"""

import json
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any, Self

from pytest_evalgate.files.text import MAX_BYTES, file_error, missing_file
from pytest_evalgate.records.errors import InputError

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field


class ZippedJson:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._archive = zipfile.ZipFile(path)
        except FileNotFoundError:
            raise missing_file(path) from None
        except (zipfile.BadZipFile, OSError, NotImplementedError) as error:
            raise self._broken(error) from None
        self.names = list(dict.fromkeys(self._archive.namelist()))  # a later copy replaces one

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._archive.close()

    def read(self, name: str) -> Any:
        import zstandard  # only this format needs it

        if name not in self._archive.NameToInfo:
            raise self._broken(f"it has no {name}")
        member = self._archive.getinfo(name)
        if member.file_size > MAX_BYTES:
            raise self._broken(f"{name} is over the limit of {MAX_BYTES // 2**20} MB")
        try:
            if member.compress_type != _ZSTANDARD:
                return json.loads(self._archive.read(member))
            with self._path.open("rb") as file:
                file.seek(member.header_offset)
                file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
                packed = file.read(member.compress_size)
            reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            data = reader.read(member.file_size)
            if zlib.crc32(data) != member.CRC:
                raise self._broken(f"{name} fails its checksum")
            return json.loads(data)
        except (
            zipfile.BadZipFile,
            zstandard.ZstdError,
            zlib.error,
            struct.error,
            json.JSONDecodeError,
            EOFError,
            OSError,
            RuntimeError,  # a password, an unknown method, or nesting with no end
        ) as error:
            raise self._broken(error) from None

    def _broken(self, cause: object) -> InputError:
        fix = "Copy it again as a binary file, once the run has ended."
        return file_error(self._path, None, f"the archive can't be read ({cause}). {fix}")
