"""What /query answers, and how it behaves under slow statements and careless clients."""

import csv
import io
import json
import shutil
from contextlib import ExitStack
from decimal import Decimal
from http.client import IncompleteRead
from xml.etree import ElementTree

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.http import refusal
from tests.support.wire import eventually

pytestmark = pytest.mark.xdist_group("http")

JSON = {"Content-Type": "application/json"}
AWKWARD = ['a,"b"\r\nc', "", None, "<x>&amp; é😀 ]]>", " \\. "]
ENDLESS = "SELECT n, repeat('x', 1000) FROM generate_series(1, 2000000000) n"


def test_values_keep_their_meaning_in_json(service):
    answer = service.post(
        """SELECT 9007199254740993 AS big, 0.10000000000000000000001, 1.50::numeric(4, 2), 7, true,
        NULL, 0.25::float8, 'NaN'::float8, 'NaN'::numeric, '{"a": [1]}'::jsonb, '\\x01'::bytea,
        ARRAY[[1, NULL], [-3, 4]]::bigint[], ROW(1, 'a'), timestamptz '2024-06-01 00:00Z'""",
        settings={"TimeZone": "Asia/Kolkata"},
    ).json()
    (row,) = answer["rows"]
    assert row[:7] == ["9007199254740993", "0.10000000000000000000001", "1.50", 7, True, None, 0.25]
    assert row[7:12] == ["NaN", "NaN", {"a": [1]}, "\\x01", [["1", None], ["-3", "4"]]]
    assert row[12:] == ["(1,a)", "2024-06-01T05:30:00+05:30"]
    assert answer["columns"][0] == {"name": "big", "type": "bigint"}
    assert (answer["command"], answer["row_count"], answer["truncated"]) == ("SELECT", 1, False)


def test_parameters_are_bound_exactly(service):
    body = r"""{"sql": "SELECT $1::numeric, $2 + 0::int8, $3, $4::date, $5::text[], $6::jsonb",
        "parameters": [0.12345678901234567890123, 9007199254740993, "'); DROP TABLE x; --",
        "2024-02-29", [["a\"\\", null], ["NULL", ","]], {"n": 1.00000000000000000001}]}"""
    response = service.request("POST", "query", data=body, headers=JSON)
    (row,) = response.json(parse_float=Decimal)["rows"]
    assert row[:3] == ["0.12345678901234567890123", "9007199254740993", "'); DROP TABLE x; --"]
    assert row[3:5] == ["2024-02-29", [['a"\\', None], ["NULL", ","]]]
    assert row[5] == {"n": Decimal("1.00000000000000000001")}


def test_csv_and_xml_keep_awkward_text(service):
    def ask(accept):
        sql = 'SELECT unnest($1::text[]) AS "<a,""b>", 1.10 AS n'
        return service.post(sql, {"Accept": accept}, parameters=[AWKWARD])

    as_csv = ask("application/json;q=0.5, */*;q=0.9, text/csv")
    assert as_csv.headers["Content-Type"] == "text/csv; charset=utf-8"
    expected = [['<a,"b>', "n"], *([each or "", "1.10"] for each in AWKWARD)]
    assert list(csv.reader(io.StringIO(as_csv.text))) == expected
    assert '\n"",1.10\n,1.10\n' in as_csv.text
    root = ElementTree.fromstring(ask("application/xml").content)
    assert root.find("columns/column").attrib == {"name": '<a,"b>', "type": "text"}
    firsts = [row[0] for row in root.iter("row")]
    assert [None if each.get("null") else each.text or "" for each in firsts] == AWKWARD
    assert root.find("outcome").get("row_count") == "5"
    assert refusal(ask("image/png")) == (406, "08P01")
    assert refusal(service.post("SELECT chr(1)", {"Accept": "text/xml"})) == (400, "22P05")


@pytest.mark.parametrize(
    ("body", "sqlstate"),
    [
        ('{"sql": "SELECT', "08P01"),
        ('{"sql": 1}', "08P01"),
        ('{"sql": "", "params": []}', "08P01"),
        ('{"sql": "", "max_rows": -1}', "08P01"),
        ('{"sql": "SELECT 1", "settings": {"nonsense": "1"}}', "42704"),
        ('{"sql": "", "settings": {"application_name": "\\u0000"}}', "22021"),
        ('{"sql": "SELECT $1"}', "42P02"),
        ('{"sql": "SELECT $1", "parameters": []}', "42601"),
        ('{"sql": "SELECT 1; SELECT 2", "parameters": []}', "42601"),
        ('{"sql": "SELECT $1::int", "parameters": [1.5]}', "22P02"),
        ('{"sql": "SELECT $1::int", "parameters": [[1]]}', "42804"),
        ('{"sql": "SELECT $1", "parameters": ["\\u0000"]}', "22021"),
        ('{"sql": "SELECT $1", "parameters": ["\\ud800"]}', "08P01"),
        (b'{"sql": "SELECT $1", "parameters": ["\xff"]}', "22021"),
        pytest.param('{"sql": "", "parameters": ' + "[" * 100_000, "08P01", id="deep"),
        ('{"sql": "COPY (SELECT 1) TO STDOUT"}', "0A000"),
    ],
)
def test_a_bad_request_gets_a_sqlstate(service, body, sqlstate):
    assert refusal(service.request("POST", "query", data=body, headers=JSON)) == (400, sqlstate)


def test_other_faults_get_one_too(service):
    assert refusal(service.post(" " * (16 << 20))) == (413, "54000")
    assert refusal(service.request("GET", "query?sql=SELECT+1")) == (405, "08P01")
    assert refusal(service.request("GET", "console/..%2Fapp.py")) == (404, "08P01")
    error = service.post("SELECT 1; SELECT nothing").json()["error"]
    assert (error["sqlstate"], error["position"]) == ("42703", 18)
    timed_out = service.post("SELECT pg_sleep(600)", settings={"statement_timeout": "10ms"})
    assert refusal(timed_out) == (409, "57014")


def test_a_request_is_one_transaction_and_leaves_nothing(service):
    service.rows("CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    assert refusal(service.post("INSERT INTO once VALUES (1), (1) RETURNING n")) == (409, "23505")
    late = "SELECT 1 / (3000 - n) FROM generate_series(1, 3000) n"
    assert refusal(service.post(f"INSERT INTO once VALUES (2); {late}; SELECT 1")) == (400, "22012")
    assert refusal(service.post("BEGIN; INSERT INTO once VALUES (3)")) == (400, "25001")
    answer = service.post(
        "SET application_name = 'first'; DROP TABLE IF EXISTS never; INSERT INTO once VALUES (4)"
    ).json()
    assert (answer["command"], answer["row_count"], answer["columns"]) == ("INSERT", 1, [])
    assert answer["notices"] == ['NOTICE: table "never" does not exist, skipping']
    settings = "current_setting('application_name'), current_setting('transaction_isolation')"
    assert service.rows(f"SELECT n, {settings} FROM once") == [[4, "", "read committed"]]


def test_max_rows_cuts_the_rows_but_not_the_change(service):
    answer = service.post(f"CREATE TABLE cut (n int); {ENDLESS}", max_rows=2).json()
    assert (len(answer["rows"]), answer["row_count"], answer["truncated"]) == (2, 2, True)
    insert = "INSERT INTO cut SELECT generate_series(1, 2500) RETURNING n"
    answer = service.post(insert, max_rows=1).json()
    assert (answer["rows"], answer["row_count"], answer["truncated"]) == ([[1]], 2500, True)
    answer = service.post("SELECT count(*) FROM cut", max_rows=1).json()
    assert (answer["rows"], answer["truncated"]) == ([["2500"]], False)


def test_waiting_statements_hold_up_no_other(service):
    waiting = "UPDATE tally SET n = n + 1"
    with service.wire.connect() as holder, ExitStack() as stack:
        holder.execute("CREATE TABLE tally AS SELECT 0 AS n")
        with holder.transaction():
            holder.execute("UPDATE tally SET n = 100")
            # More than the framework's own pool has threads.
            clients = [stack.enter_context(service.asking(waiting)) for _ in range(45)]
            eventually(lambda: len(service.running(waiting)) == 45)
            assert service.request("GET", "health").json() == {"status": "ok"}
        assert {client.getresponse().status for client in clients} == {200}
    assert service.rows("TABLE tally") == [[145]]


def test_a_client_that_goes_away_cancels_its_statement(service):
    slow = "SELECT pg_sleep(601)"
    with service.asking(f"CREATE TABLE forsaken ();{slow}"):
        eventually(lambda: service.running(slow))
    eventually(lambda: not service.running(slow))
    assert refusal(service.post("TABLE forsaken")) == (400, "42P01")


def test_an_endless_result_streams_in_bounded_memory(service):
    server = psutil.Process(service.wire.process.pid)
    with service.asking(ENDLESS) as client:
        response = client.getresponse()
        response.read(8 << 20)
        before = server.memory_info().rss
        for _ in range(64):
            assert len(response.read(1 << 20)) == 1 << 20
        assert server.memory_info().rss - before < 32 << 20
        # Now that it has stopped reading, only a cancellation can free its session.
        service.rows("SELECT pg_cancel_backend($1)", parameters=service.running(ENDLESS))
        eventually(lambda: not service.running(ENDLESS))


@pytest.mark.parametrize(
    ("accept", "read_sqlstate"),
    [
        ("application/json", lambda body: json.loads(body)["error"]["sqlstate"]),
        ("application/xml", lambda body: ElementTree.fromstring(body)[-1].get("sqlstate")),
        ("text/csv", lambda body: body.decode().splitlines()[-1].split()[1][:5]),
    ],
)
def test_a_late_error_is_told_and_breaks_the_transfer(service, accept, read_sqlstate):
    sql = "SELECT repeat('x', 1000), 1 / (2500 - n) FROM generate_series(1, 3000) n"
    with service.asking(sql, accept) as client, pytest.raises(IncompleteRead) as caught:
        client.getresponse().read()
    assert read_sqlstate(caught.value.partial) == "22012"


def scrape(service, **options):
    families = text_string_to_metric_families(service.request("GET", "metrics", **options).text)
    samples = (sample for family in families for sample in family.samples)
    return {(each.name, *each.labels.values()): each.value for each in samples}


def test_metrics_count_requests_and_show_what_the_role_may_see(service):
    service.rows("CREATE USER scraper")
    before = scrape(service)
    service.post("nonsense")
    after, failed = scrape(service), ("splicepy_http_requests_total", "/query", "400")
    assert after[failed] == before.get(failed, 0) + 1
    assert after["splicepy_sessions", "active"] >= 1
    assert ("splicepy_cache_bytes", "memory") in after
    assert ("splicepy_cache_bytes", "memory") not in scrape(service, auth=("scraper", ""))


def test_metrics_show_lag_and_failure(service, tmp_path):
    (tmp_path / "out").mkdir()
    service.rows(
        f"""CREATE TABLE sold AS SELECT 1 AS n;
        CREATE CONTINUOUS AGGREGATE takings AS SELECT n, count(*) FROM sold GROUP BY n;
        PUBLISH takings AS stuck TO '{tmp_path}/out/takings.csv'"""
    )
    service.rows("PUBLISH stuck NOW")
    service.rows("INSERT INTO sold VALUES (2)")
    shutil.rmtree(tmp_path / "out")
    assert refusal(service.post("PUBLISH stuck NOW")) == (500, "58P01")
    figures = scrape(service)
    assert figures["splicepy_lag_seconds", "publication", "stuck", "public"] > 0
    assert figures["splicepy_failing", "publication", "stuck", "public"] == 1
    assert figures["splicepy_failing", "aggregate", "takings", "public"] == 0


def test_the_openapi_document_describes_what_is_served(service):
    document = service.request("GET", "openapi.json").json()
    assert set(document["paths"]) == {"/query", "/health", "/metrics"}
    schemas, operation = document["components"]["schemas"], document["paths"]["/query"]["post"]
    asked = operation["requestBody"]["content"]["application/json"]["schema"]
    assert schemas[asked["$ref"].split("/")[-1]]["required"] == ["sql"]
    assert set(schemas["Answer"]["required"]) == set(service.post("").json())
    assert len(operation["responses"]["200"]["content"]) == 3


def test_a_statement_waits_for_a_locked_row(service):
    update = "UPDATE held SET n = n + 1 RETURNING n"
    with service.wire.connect() as holder:
        holder.execute("CREATE TABLE held AS SELECT 0 AS n")
        holder.execute(f"BEGIN; {update}")
        with service.asking(update) as waiting:
            eventually(lambda: service.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
            holder.execute("COMMIT")
            assert json.load(waiting.getresponse())["rows"] == [[2]]
