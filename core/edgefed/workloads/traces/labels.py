"""A log's columns of names: objects, clients, nodes and families."""

from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from edgefed.base.errors import InputError
from edgefed.scenario.limits import MAX_KINDS
from edgefed.tables.reader import Table
from edgefed.workloads.traces.numbering import UNKNOWN, number_keys
from edgefed.workloads.traces.times import Ordering

# Where every URL is a first segment of its own, a learner would keep weights for each object.
MAX_LOG_FAMILIES = 10_000

_FIRST_SEGMENT = r"^(?:\w+://[^/]*)?(/[^/?#]*)"


class Labels(NamedTuple):
    """A column of text, with each distinct value held once."""

    codes: np.ndarray  # int32 [request]: an index into the others, or UNKNOWN for an empty cell
    names: np.ndarray
    hashes: np.ndarray  # uint64: half of the name's MD5, so equal on any machine
    segments: np.ndarray  # uint64: a key for the name's first segment, if it is a URL
    first_requests: np.ndarray


def read_labels(table: Table, column: str, ordering: Future[Ordering]) -> Labels:
    """A column's value for each request, in order of time."""
    key = f"if({column} IS NULL, 0::UBIGINT, {_key(column)})"
    keys, order = table.column(key), ordering.result().order
    codes, firsts = number_keys(keys, order, MAX_KINDS)
    del keys
    if len(firsts) > MAX_KINDS:
        raise InputError(
            f"{table.layout.path} names more than the limit of {MAX_KINDS:,} {column}s. "
            "Keep a sample of them, or a shorter period."
        )
    # A name hashes alike whether a program has saved 7 as 7.0, or é as two characters.
    plain = rf"regexp_replace({column}, '^(\d+)\.0$', '\1')"
    plain = f"nfc_normalize(if({column} LIKE '%.0', {plain}, {column}))"
    with table.database.cursor() as cursor:
        cursor.register("firsts", {"row": order[firsts], "code": np.arange(len(firsts))})
        named = f"SELECT code, {column} FROM cells JOIN firsts ON cells.rowid = firsts.row"
        segment = _key(f"regexp_extract({column}, '{_FIRST_SEGMENT}', 1)")
        found = cursor.sql(
            f"SELECT code, {column} AS name, md5_number_lower({plain}) AS hash, "
            f"{segment} AS segment FROM ({named})"
        ).fetchnumpy()
    by_code = np.argsort(found["code"])
    names, hashes, segments = (found[each][by_code] for each in ("name", "hash", "segment"))
    return Labels(codes, names, hashes, segments, firsts)


def _key(text: str) -> str:
    """SQL for 64 bits that stand in for a string: ten million strings are too many for Python.

    Even among MAX_KINDS names, two share a key in under one log in a million. DuckDB's hash mixes
    a string's 8-byte words lightly, so the key also covers the string shifted against them.
    """
    return f"if(strlen({text}) <= 7, hash({text}), hash({text}, '...' || {text}))"


def families_of(objects: Labels, families: Labels | None, *, from_urls: bool) -> np.ndarray:
    """Each object's family, numbered by first request. Objects that have none share one."""
    if not (families or from_urls):
        return np.zeros(len(objects.names), np.int64)
    keys = families.codes[objects.first_requests] - UNKNOWN if families else objects.segments
    # Made odd, since the key 0 would get no number.
    numbers, _ = number_keys(keys.astype(np.uint64) * 2 + 1, np.arange(len(keys)), MAX_KINDS)
    return np.minimum(numbers, MAX_LOG_FAMILIES - 1, dtype=np.int64)
