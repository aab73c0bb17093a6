"""Ids for new claims."""

from collections.abc import Container


def unused_id(
    job: str, number: int, taken: Container[str], promised: Container[str]
) -> tuple[str, int]:
    """The first `JOB.N`, from this number on, that is in neither; and its number."""
    while (name := f"{job}.{number}") in taken or name in promised:
        number += 1
    return name, number
