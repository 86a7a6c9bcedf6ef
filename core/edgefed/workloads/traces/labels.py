"""A log's columns of names: objects, clients, nodes and families."""

import re
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from edgefed.base.errors import InputError
from edgefed.scenario.limits import MAX_KINDS
from edgefed.tables.reader import Table
from edgefed.workloads.traces.numbering import number_keys
from edgefed.workloads.traces.times import Ordering

# Where every URL is a first segment of its own, a learner would keep weights for each object.
MAX_LOG_FAMILIES = 10_000

_FIRST_SEGMENT = re.compile(r"(?:\w+://[^/]*)?/([^/?#]*)")


class Labels(NamedTuple):
    """A column of text, with each distinct value held once."""

    codes: np.ndarray  # int32 [request]: an index into the others, or UNKNOWN for an empty cell
    names: np.ndarray
    hashes: np.ndarray  # uint64: half of the name's MD5, so equal on any machine
    first_requests: np.ndarray


def read_labels(table: Table, column: str, ordering: Future[Ordering]) -> Labels:
    """A column's value for each request, in order of time."""
    # Ten million strings are too many for Python, so 64-bit keys stand in for them. Even among
    # MAX_KINDS names, two share a key in under one log in a million. DuckDB's hash mixes a
    # string's 8-byte words lightly, so the key also covers the string shifted against them.
    key = f"if(strlen({column}) <= 7, hash({column}), hash({column}, '...' || {column}))"
    key = f"if({column} IS NULL, 0::UBIGINT, {key})"
    keys, order = table.column(key), ordering.result().order
    keys = keys[order]
    codes, firsts = number_keys(keys, MAX_KINDS)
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
        found = cursor.sql(
            f"SELECT code, {column} AS name, md5_number_lower({plain}) AS hash "
            "FROM cells JOIN firsts ON cells.rowid = firsts.row"
        ).fetchnumpy()
    by_code = np.argsort(found["code"])
    return Labels(codes, found["name"][by_code], found["hash"][by_code], firsts)


def families_of(objects: Labels, families: Labels | None, *, from_urls: bool) -> np.ndarray:
    """Each object's family, numbered by first request. Objects that have none share one."""
    if families:
        keys = families.codes[objects.first_requests].tolist()
    elif from_urls:
        keys = [found and found[1] for found in map(_FIRST_SEGMENT.match, objects.names)]
    else:
        return np.zeros(len(objects.names), np.int64)
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.minimum(np.fromiter(map(numbers.get, keys), np.int64), MAX_LOG_FAMILIES - 1)
