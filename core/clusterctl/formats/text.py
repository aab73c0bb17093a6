"""Bytes as people really save them, to text."""

import codecs

from clusterctl.model.errors import InputError, Place

# UTF-32's marks begin with UTF-16's, so they come first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes, file: str) -> str:
    """Text with `\\n` line ends, from UTF-8, UTF-16 or UTF-32, with or without a mark."""
    if data.startswith(b"\x1f\x8b"):
        raise InputError("the file is compressed", Place(file), "pipe it in: zcat FILE | ... -f -")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"the text is not valid {encoding.upper()} ({error.reason})"
        raise InputError(cause, Place(file, line), "save the file as UTF-8") from None
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").removesuffix("\x1a")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if data[:1] == b"\0" else "utf-8"
