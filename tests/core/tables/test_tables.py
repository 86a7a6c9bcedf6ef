import csv
import gzip
import io
import json
import subprocess
import sys
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pytest

from edgefed.base.errors import InputError
from edgefed.tables.columns import Column
from edgefed.tables.reader import open_table
from edgefed.tables.writer import csv_text

COLUMNS = [
    Column("object", "text", ("url", "key"), required=True),
    Column("time", "time"),
    Column("size", "whole"),
    Column("gain", "number"),
]
START = datetime(2024, 3, 11, 9, 30)
ROWS = [
    ("/a,b;c", START, 1713, 0.5),
    ('say "é"', START + timedelta(hours=5), 2_000_001, 1234.25),
    ("007", START + timedelta(days=3), 5, -3.0),
]


def written(separator=",", date="%Y-%m-%d %H:%M:%S", number=str, header=None, line_end="\n"):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end)
    writer.writerow(header or ["object", "time", "size", "gain"])
    writer.writerows((a, b.strftime(date), number(c), number(d)) for a, b, c, d in ROWS)
    return text.getvalue()


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    # DuckDB would read this name as a pattern, this folder as a column, and this quote as SQL.
    path = tmp_path / "size=9" / "it's [1]*"
    path.parent.mkdir()

    def read(content, mapping=None, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(path, COLUMNS, mapping, **options) as table:
            return {name: values.tolist() for name, values in table.arrays().items()}

    return read


def assert_is_the_table(columns):
    names, times, sizes, gains = map(list, zip(*ROWS, strict=True))
    assert columns["object"] == names
    assert columns["time"] == [(time - datetime(1970, 1, 1)).total_seconds() for time in times]
    assert (columns["size"], columns["gain"]) == (sizes, gains)


JSON_LINES = "".join(
    json.dumps({"URL": a, "time": b.isoformat(), "size": c, "gain": d}) + "\n\n"
    for a, b, c, d in ROWS
)
SPELLINGS = {
    "clean": written(),
    "tabs": written("\t"),
    "semicolons": written(";"),
    "decimal commas": written(";", number=german),
    "thousands": written(number="{:,}".format),
    "header case": written(header=[" URL ", "Time", "SIZE", "Gain"]),
    "byte-order mark": "\ufeff" + written(),
    "crlf": written(line_end="\r\n"),
    "cr": written(line_end="\r"),
    "title": "Requests by time, size and object\n\n" + written(),
    "title with other line ends": "March\n\n" + written(";", line_end="\r\n"),
    "empty rows": written(line_end="\n\n,,,\n  \n"),
    "trailing separators": written(line_end=",\n"),
    "day first": written(date="%d/%m/%Y %H:%M"),
    "month first": written(date="%m/%d/%y %I:%M %p"),
    "dotted dates": written(date="%d.%m.%Y %H:%M:%S"),
    "month names": written(date="%B %d, %Y %H:%M"),
    "server dates": written(date="[%d/%b/%Y:%H:%M:%S +0000]"),
    "zoned dates": written(date="%Y-%m-%dT%H:%M:%SZ"),
    "gzip": gzip.compress(written().encode()),
    "json lines": JSON_LINES,
    "gzipped json lines": gzip.compress(JSON_LINES.encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(read, spelling):
    assert_is_the_table(read(SPELLINGS[spelling]))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet(read, tmp_path, pack):
    with duckdb.connect() as database:
        database.execute("CREATE TABLE t (url TEXT, time TIMESTAMP, size INT, gain DECIMAL(9, 2))")
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", ROWS)
        database.execute(f"COPY t TO '{tmp_path / 't.parquet'}'")
    assert_is_the_table(read(pack((tmp_path / "t.parquet").read_bytes())))


def test_a_row_of_data_is_not_taken_for_the_header(read):
    assert read("url,field\na,size\nkey,size\nb,x\n") == {"object": ["a", "key", "b"]}
    assert read("Exported,2024\nurl,agent\na,x\nb,x\n") == {"object": ["a", "b"]}


def test_mapping_by_heading_and_by_position(read):
    assert_is_the_table(
        read(written(header="abcd"), {"object": "A", "time": "b", "size": "c", "gain": "d"})
    )
    assert read("5 a\n6 b\n", {"object": 2, "size": 1}) == {"object": ["a", "b"], "size": [5, 6]}
    assert read("object,size\na,big\n", {"size": ""}) == {"object": ["a"]}


@pytest.mark.parametrize("as_list", [False, True])
def test_a_key_counts_however_late_it_first_appears(read, as_list):
    records = [{"url": "a"}] * 50_000 + [{"url": "b", "size": 5}]
    text = json.dumps(records) if as_list else "\n".join(map(json.dumps, records))
    np.testing.assert_equal(read(text)["size"][-2:], [np.nan, 5])


def test_keys_that_are_not_wanted_may_be_anything(read):
    assert read('{"A": 1, "a": 2, "": 3, "url": "x"}') == {"object": ["x"]}


def test_time_zones_and_a_separate_date(read):
    zoned = read("object,time\na,2024-01-01T01:00:00+01:00\nb,2024-01-01 00:00:07\n")["time"]
    assert np.diff(zoned) == [7]
    split = read("date,time,url\n2024-01-01,23:00:00,a\n2024-01-02,01:00:00,b\n")["time"]
    assert np.diff(split) == [7200]
    ragged = read("date,time,url,size\n2024-01-01,23:00:00,a\n2024-01-02,01:00:00,b,1\n")["time"]
    assert np.diff(ragged) == [7200]


def test_ambiguous_dates_matter_only_if_the_intervals_differ(read):
    assert np.diff(read("url,time\na,01/08/1995 4:00\nb,01/08/1995 5:00\n")["time"]) == [3600]
    two_days = "url,time\na,01/08/1995\nb,02/08/1995\n"
    with pytest.raises(InputError, match=r"line 3.*02/08/1995.*day-first dates or month-first"):
        read(two_days)
    assert np.diff(read(two_days, time_format="%d/%m/%Y")["time"]) == [86_400]


def test_blank_cells_and_line_breaks_in_cells(read):
    columns = read('object,size\r\n"a\nb",-\r\nc\r\nd,4\r\n')
    assert columns["object"] == ["a\nb", "c", "d"]
    np.testing.assert_equal(columns["size"], [np.nan, np.nan, 4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("object,size\n", "a header but no rows"),
        ("url,note\na,x\nurl,note\nb,y\n", "line 3: the header comes again"),
        ("a,b\n1,2\n", "no object column: its headings are 'a', 'b'"),
        ("name,kind\n/a,key\n/b,key\n/c,page\n", "its headings are 'name', 'kind'"),
        ("1,a\n2,key\n3,b\n", "its headings are '1', 'a'"),
        ("url,key\n1,2\n", "both 'url' and 'key'"),
        ("Title\nobject,size\n\na,1\n\n,2\n", "line 6: 'object' is empty"),
        ('object,size\n"a\nb",1\nc,much\n', "line 4: 'size' is 'much'"),
        ("object,time\na,10:00:00\n", "line 2.*not a date or a number. Give.*time_format"),
        ("object,size\na,1.5\n", "line 2.*not a whole number"),
        ("object,gain\na,inf\n", "line 2.*not a number"),
        ("object;gain\na;2\nb;1.234\n", "line 3.*ambiguous"),
        ("object,size\na,1\nb,1,713\n", "line 3: the row has 3 cells and the header 2"),
        ('object,size\na,1\n"b,2\nc,3\n', "line 3.*quote"),
        ('url,note,size\na,"x,1\nb,y",2\n', "line 2: a quote opens a cell that runs on"),
        ("url,kind [a, b],size\na,0,5\nb,1,6\n", "header has 4 cells, but no row has more than 3"),
        ('{"url": ["a", "b"]}', "'url' holds lists"),
        ('{"url": "a"}\n{"size": 1}\n', "record 2: 'url' is empty"),
        ('{"url": "a", "size": 1}\n{"url": "b", "Size": 2}\n', "both 'Size' and 'size'"),
        ('{"url": "a"}\n{"url":\n', "Malformed JSON"),
        ("object\né\n".encode("latin-1"), "not UTF-8"),
        ("object\na\n".encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04", "Save the table as CSV"),
        pytest.param(
            gzip.compress(b"object\n" + b"a\n" * 99_999)[:-20], "ended before", id="cut gzip"
        ),
    ],
)
def test_a_bad_file_gets_its_cause_and_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_duckdb_may_fetch_no_extension(tmp_path):
    (tmp_path / "t").write_text("object\na\n")
    with open_table(tmp_path / "t", COLUMNS) as table:
        query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
        assert table.database.execute(query).fetchall() == [("false",), ("false",)]


def test_text_that_looks_like_a_formula_is_written_as_text():
    formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1"]
    rows = [{"=name": name, "value": -1.5} for name in [*formulas, 'a,"b"', "a=b"]]
    header, *body = csv.reader(io.StringIO(csv_text(rows)))
    assert header == ["'=name", "value"]
    assert [row[0] for row in body] == [*(f"'{each}" for each in formulas), 'a,"b"', "a=b"]
    assert {row[1] for row in body} == {"-1.5"}


def test_a_carriage_return_starts_no_new_row():
    assert list(csv.reader(io.StringIO(csv_text([{"a": "x\r=1"}]), newline=""))) == [
        ["a"],
        ["x\n=1"],
    ]


def test_writing_needs_no_duckdb():
    code = "import sys, edgefed.tables.writer; sys.exit('duckdb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
