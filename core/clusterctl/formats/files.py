"""Reading a file, and replacing one so that it is never half written."""

import os
import stat
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from clusterctl.model.errors import InputError, Place, suggest

MAX_FILE_BYTES = 4 * 2**30
_CHUNK = 64 * 2**20


def read_file(path: str | PathLike[str]) -> bytes:
    file = Path(path)
    try:
        with file.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            _check_size(size, str(path))
            return stream.read() if size else read_stream(stream, str(path))
    except FileNotFoundError:
        near = suggest(str(file), map(str, file.parent.glob("*.*"))) or ""
        hint = near if near.startswith("did") else "name a snapshot or a dump with -f FILE"
        raise InputError("no such file", Place(str(path)), hint) from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", Place(str(path))) from None


def read_stream(stream: BinaryIO, name: str) -> bytes:
    """All of a pipe, up to the limit on a file's size."""
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK):
        if not size and not chunk[:64].strip(b"\0"):
            raise InputError("this is not text", Place(name))
        size += len(chunk)
        _check_size(size, name)
        chunks.append(chunk)
    return b"".join(chunks)


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"the file is over the limit of {MAX_FILE_BYTES >> 30} GiB", Place(name))


def write_file(path: str | PathLike[str], text: str) -> None:
    """Replace a file all at once. It keeps its mode and owner, and a link to it stays a link."""
    data = text.encode("utf-8", "backslashreplace")
    try:
        old = Path(path).stat() if Path(path).exists() else None
        if old and not stat.S_ISREG(old.st_mode):
            # Renaming over a device or a pipe would destroy it.
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data, old)
    except OSError as error:
        cause = f"cannot write it: {error.strerror}"
        raise InputError(cause, Place(str(path)), "the file was left as it was") from None


def _replace(target: Path, data: bytes, old: os.stat_result | None) -> None:
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            if old:
                if hasattr(os, "geteuid") and os.geteuid() == 0:
                    os.chown(draft, old.st_uid, old.st_gid)
                draft.chmod(stat.S_IMODE(old.st_mode))
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
