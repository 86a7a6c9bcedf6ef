"""Logs as servers and simulators write them."""

import gzip
import json
import struct
from pathlib import Path

import duckdb
import numpy as np
import pytest

from edgefed import InputError, load_scenario
from edgefed.workloads.traces.log import read_log

LOGS = Path(__file__).with_name("logs")
CASES = json.loads((LOGS / "expected.json").read_text())
REFUSALS = {
    "stray_quotes.tsv": "line 4: a quote opens a cell",
    "header_and_position.csv": "looks like a header",
    "comment_header_shift.csv": "header has 5 cells",
    "one_id_a_line.txt": r"trace\.columns\.object=1",
}


def read_file(path, *assignments):
    return read_log(load_scenario("paper", [f"trace.path={path}", *assignments]).trace)


@pytest.fixture
def read(tmp_path):
    def read(content, *assignments):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / "log", *assignments)

    return read


def names(labels):
    return labels.names[labels.codes].tolist()


def apache(request, result="200 10", clock="08:00:00 +0000", client="a"):
    return f'{client} - - [03/Mar/2031:{clock}] "{request}" {result}\n'


@pytest.mark.parametrize("name", CASES)
def test_each_sample_gives_its_result(name):
    case = CASES[name]
    if name in REFUSALS:
        assert "refused" in case["expect"]
        with pytest.raises(InputError, match=REFUSALS[name]):
            read_file(LOGS / name, *case["settings"])
        return
    log = read_file(LOGS / name, *case["settings"])
    found = log.requests, len(log.objects.names), log.clients and len(log.clients.names)
    assert found == (case["requests"], case["objects"], case["clients"])


@pytest.mark.parametrize(
    "name", ["combined.log", "w3c_cloudfront.log", "squid.log", "tiny.oracleGeneral.bin"]
)
def test_the_formats_agree_with_the_same_requests_as_csv(name):
    table, log = read_file(LOGS / "plain.csv.zst"), read_file(LOGS / name)
    np.testing.assert_equal(log.objects.codes, table.objects.codes)
    np.testing.assert_equal((log.time_s, log.sizes), (table.time_s, table.sizes))


def test_a_web_log_with_its_usual_oddities(read):
    lines = [
        apache("GET /img/a?v=1 HTTP/1.1", '200 10 "-" "say \\"hi\\""', "09:30:05 +0130"),
        apache("-", "408 -"),
        "\n",
        apache("GET /old", "200 7", "03:30:02 -0430", client="b"),
        apache("\\x16\\x03\\x01", "400 150"),
        apache("POST /img/b HTTP/2.0", "304 -", "08:00:09 +0000"),
    ]
    log = read(gzip.compress(("\ufeff" + "".join(lines)).replace("\n", "\r\n").encode()))
    assert names(log.objects) == ["/old", "/img/a?v=1", "/img/b"]
    assert (names(log.clients), log.time_s.tolist()) == (["b", "a", "a"], [0, 3, 7])
    np.testing.assert_equal(log.sizes["size"], [56, 80, np.nan])
    assert log.families.tolist() == [0, 1, 1]
    assert list(log.dropped_rows.values()) == [2]


def test_a_filter_counts_what_it_drops(read):
    lines = [
        apache("GET /a HTTP/1.1"),
        apache("PUT /b HTTP/1.1"),
        apache("GET /c HTTP/1.1", "404 1"),
    ]
    lines += [apache("HEAD /d HTTP/1.1", "304 0"), apache("PUT /e HTTP/1.1", "500 1")]
    log = read(
        "".join(lines), 'trace.filter.method=["get", "HEAD"]', "trace.filter.status=[200,304]"
    )
    assert names(log.objects) == ["/a", "/d"]
    assert log.dropped_rows == {"'method' is not get or HEAD": 2, "'status' is not 200 or 304": 1}
    assert read_file(LOGS / "w3c_iis.log", "trace.filter.status=200").requests == 12
    with pytest.raises(InputError, match=r"Every row .* was left out"):  # both name one column
        read_file(LOGS / "w3c_iis.log", "trace.filter.sc-status=404", "trace.filter.status=200")


def test_rows_that_a_filter_drops_may_hold_anything_and_keep_their_line(read):
    text = "op,key,size\nget,a,1\nflush,,all\n\nget,b,2\n"
    assert names(read(text, "trace.filter.op=get").objects) == ["a", "b"]
    with pytest.raises(InputError, match="line 6: 'size' is -3"):
        read(text + "get,c,-3\n", "trace.filter.op=get")


@pytest.mark.parametrize(
    "broken", ["alyssa.p\n", apache("GET /x HTTP/1.1", "200 0.25"), apache("GET /x", clock="8h")]
)
def test_a_malformed_line_is_refused_or_on_request_counted(read, broken):
    text = apache("GET /a HTTP/1.1") + "\n" + broken + apache("GET /b HTTP/1.1")
    with pytest.raises(InputError, match=r"line 3: .* trace\.skip_malformed"):
        read(text)
    log = read(text, "trace.skip_malformed=true")
    assert (names(log.objects), list(log.dropped_rows.values())) == (["/a", "/b"], [1])


def test_a_web_log_that_is_not_utf_8(read):
    content = apache("GET /é HTTP/1.1").encode("latin-1")
    with pytest.raises(InputError, match=r"trace\.encoding"):
        read(content)
    assert names(read(content, "trace.encoding=latin-1").objects) == ["/é"]


def test_a_log_of_several_sites_keeps_their_objects_apart(read):
    log = read("".join(f"{site}:443 " + apache("GET /a/b HTTP/1.1", client="c") for site in "xyx"))
    assert names(log.objects) == ["http://x:443/a/b", "http://y:443/a/b", "http://x:443/a/b"]
    assert names(log.clients) == ["c"] * 3


def test_a_log_is_known_below_its_servers_own_messages(read):
    with pytest.raises(InputError, match=r"line 1: .* trace\.skip_malformed"):
        read("Configuration complete; ready for start up\n" + apache("GET /a HTTP/1.1"))
    assert names(read("key\tline\nk\t" + apache("GET /a HTTP/1.1")).objects) == ["k"]


def test_an_empty_user_column_does_not_hide_the_clients(read):
    text = json.dumps({"user_id": "", "request": {"client_ip": "c", "uri": "/a"}})
    with pytest.raises(InputError, match=r"'user_id' is empty.*request\.client_ip"):
        read(text)
    assert names(read(text, "trace.columns.client=request.client_ip").clients) == ["c"]
    assert read("url,user\n/a,\n").requests == 1


def test_a_named_format_overrides_the_signature(read):
    text = "rotated\n" * 60 + apache("GET /a HTTP/1.1")
    assert read(text, "trace.format=nginx", "trace.skip_malformed=true").requests == 1
    with pytest.raises(InputError, match="no #Fields"):
        read(text, "trace.format=w3c")
    with pytest.raises(InputError, match="Was it cut short"):
        read(struct.pack("<IQIq", 0, 1, 5, -1) + b"\0")


def test_w3c_fields_may_come_again_but_not_change(read):
    fields = "#Version: 1.0\n#Fields: c-ip cs-uri-stem cs-uri-query\n"
    text = f"{fields}a /x id=1\n{fields}b /x -\n"
    assert names(read(text).objects) == ["/x?id=1", "/x"]
    assert names(read(text, "trace.columns.object=cs-uri-stem").objects) == ["/x", "/x"]
    with pytest.raises(InputError, match="line 7: the line does not have the form of a W3C log"):
        read(text + "c /x\n")
    with pytest.raises(InputError, match="the fields change"):
        read(text + "#Fields: cs-uri-stem c-ip cs-uri-query\n/x c -\n")


def test_a_cut_zstd_file_is_refused(read):
    with pytest.raises(InputError, match="ended before"):
        read((LOGS / "plain.csv.zst").read_bytes()[:-9])


def test_counts_repeat_rows_in_order_of_time(read):
    log = read("time,key,count\n5,a,2\n1,b,\n3,c,0\n2,d,3\n")
    assert "".join(names(log.objects)) == "bdddaa"
    assert log.dropped_rows == {"the count is 0": 1}


def test_an_object_keeps_its_largest_size_and_its_mean_cycles(read):
    log = read("key,bits,cycles\na,1,10\nb,5,\na,3,\na,2,40\n")
    np.testing.assert_equal(log.sizes, {"size": [3, 5], "cycles": [25, np.nan]})
    assert log.resized_objects == 1


def test_lists_and_nested_keys(read):
    records = [
        {"t": 2, "Req": {"Verb": "GET", "items": [{"id": "c"}, {"id": "a"}]}, "ids": [3, 1]},
        {"t": 3, "Req": {"Verb": "GET", "items": []}, "ids": []},
        {"t": 1, "Req": {"Verb": "GET", "items": [{"id": "b"}]}, "ids": 2},
        {"t": 4, "Req": {"Verb": "PUT", "items": [{"id": "z"}]}, "ids": [9]},
    ]
    text, settings = "\n".join(map(json.dumps, records)), ["trace.columns.time=t"]
    log = read(text, *settings, "trace.columns.object=Req.items.id", "trace.filter.req.verb=GET")
    assert names(log.objects) == ["b", "c", "a"]
    assert sorted(log.dropped_rows.values()) == [1, 1]
    assert names(read(text, *settings, "trace.columns.object=ids").objects) == ["2", "3", "1", "9"]
    with pytest.raises(InputError, match=r"no column 'Req\.user'"):
        read(text, "trace.columns.object=ids", "trace.columns.client=Req.user")
    with pytest.raises(InputError, match="record 5: 'ids' is empty"):
        read(text + '\n{"t": 5}', "trace.columns.object=ids")


def test_a_list_in_parquet(tmp_path):
    duckdb.sql(f"COPY (SELECT [i, 7] AS key FROM range(2) r(i)) TO '{tmp_path / 'log.parquet'}'")
    assert names(read_file(tmp_path / "log.parquet").objects) == ["0", "7", "1", "7"]


def test_families_come_from_a_column_or_else_from_urls(read):
    text = "url,family\n/a/1,x\nhttp://h/b/2,\n/a?3,y\nplain,x\n/a/1,y\n/b,\n"
    assert read(text).families.tolist() == [0, 1, 2, 0, 1]
    assert read(text.replace("family", "note")).families.tolist() == [0, 1, 0, 2, 1]
    assert not read(text, 'trace.columns.family=""').families.any()


def test_names_with_spaces_are_not_split_when_given_by_position(read):
    assert names(read("Night Ferry\nUp\nOne Fine Day\n", "trace.columns.object=1").objects) == [
        "Night Ferry",
        "Up",
        "One Fine Day",
    ]
