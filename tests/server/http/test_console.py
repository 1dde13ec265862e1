"""The console, in headless Chromium."""

import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.http import HOW_TO_INSTALL, find_chromium, refusal
from tests.support.wire import PATIENCE_SECONDS, eventually

pytestmark = [pytest.mark.xdist_group("http"), pytest.mark.slow]

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    if (program := find_chromium()) is None:
        pytest.skip(HOW_TO_INSTALL)
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    # It is to reach nothing but the tests' own servers.
    flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(ignore_https_errors=True)


@pytest.fixture
def page(tab, service):
    """No script may fail, break the content policy, or ask for anything from elsewhere."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Policy" in line.text and faults.append(line.text),
        "request": lambda sent: sent.url.startswith(service.url) or faults.append(sent.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.goto(service.url)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


def run(page, sql, button="#run"):
    page.fill("#sql", sql)
    page.click(button)


def test_a_query_as_a_table_a_chart_and_a_plan(page, service):
    run(
        page,
        """CREATE TABLE show (id int PRIMARY KEY, title text); CREATE TABLE seen (id int, day date);
        INSERT INTO show VALUES (1, 'Tides'), (2, 'Embers');
        INSERT INTO seen SELECT n % 2 + 1, date '2024-01-01' + n % 3 FROM generate_series(1, 9) n;
        SELECT 9007199254740993, NULL, '[0.10000000000000000001]'::jsonb""",
    )
    expect(page.locator("td")).to_have_text(
        ["9007199254740993", "NULL", "[0.10000000000000000001]"]
    )
    page.click("summary:has(span:text-is('show'))")
    expect(page.locator(".parts small")).to_have_text(["integer", "text", "primary key", ""])

    page.fill("#sql", "SELECT day, title, count(*) FROM seen JOIN show USING (id) GROUP BY 1, 2")
    page.press("#sql", "Control+Enter")
    expect(page.locator("#status")).to_contain_text("6 rows")
    page.click("[data-view=chart]")
    assert sorted(page.locator(".legend span").all_inner_texts()) == ["Embers", "Tides"]
    expect(page.locator("circle")).to_have_count(6)
    page.get_by_label("Kind").select_option("Bars")
    heights = sorted(
        {round(float(bar.get_attribute("height"))) for bar in page.locator("rect").all()}
    )
    assert heights == [heights[0], pytest.approx(2 * heights[0], abs=1)]

    page.click("#analyze")
    join = page.locator(".plan li:has(> .step strong:text-matches('Join'))")
    expect(join.locator("> .step small")).to_contain_text("9 rows")
    expect(join.locator("> ul > li")).to_have_count(2)

    run(page, "SELECT 1; DELETE FROM seen", "#explain")
    expect(page.get_by_role("alert")).to_contain_text("42601")
    run(page, "DELETE FROM seen", "#analyze")
    expect(page.get_by_role("alert")).to_contain_text("25006")
    run(page, "SELECT 1,\n  nothing")
    expect(page.locator("#status")).to_have_text("Failed at line 2")
    assert service.rows("SELECT count(*) FROM seen") == [["9"]]


def test_stored_markup_stays_text(page):
    def shows_it(selector):
        expect(page.locator(selector).filter(has_text=MARKUP).first).to_be_visible()
        assert page.locator("main img").count() == 0

    run(page, f'''CREATE TABLE "{MARKUP}" AS SELECT '{MARKUP}' AS "{MARKUP}", 1 AS n''')
    page.locator("summary").filter(has_text=MARKUP).click()
    shows_it(".parts")
    run(page, f'TABLE "{MARKUP}"')
    for selector in ("#colours", "th", "td"):
        shows_it(selector)
    page.click("[data-view=chart]")
    shows_it("svg")
    page.click("#explain")
    shows_it(".step")
    run(page, f"SELECT '{MARKUP}'::int")
    shows_it(".error")
    page.click("nav >> text=Cluster")
    shows_it("[aria-label=Regions] td")


def test_statements_can_be_stopped_and_cancelled(page, service):
    own, other = "SELECT pg_sleep(602)", "SELECT pg_sleep(603)"
    run(page, own)
    eventually(lambda: service.running(own))
    page.click("#stop")
    eventually(lambda: not service.running(own))
    with service.asking(other) as client:
        eventually(lambda: service.running(other))
        page.click("nav >> text=Activity")
        page.locator("tr", has_text=other).get_by_text("Cancel").click()
        assert json.load(client.getresponse())["error"]["sqlstate"] == "57014"


def test_the_monitoring_pages(page, service, tmp_path):
    service.rows("CREATE TABLE watched AS SELECT 1 AS id, 5 AS n")
    service.rows("CACHE TABLE watched")
    service.rows(
        f"""CREATE CONTINUOUS AGGREGATE summed AS SELECT id, sum(n) FROM watched GROUP BY id;
        PUBLISH summed AS outward TO '{tmp_path}/summed.csv'"""
    )
    service.rows("PUBLISH outward NOW")
    page.click("nav >> text=Aggregates")
    moment = re.compile(r"^\d{4}-\d\d-\d\d [\d:]{8} UTC$")
    for pane, cells in {
        "Continuous aggregates": ["public", "summed", moment, "0.0", "0"],
        "Publishing": ["outward", "summed", "summed.csv", moment, "0.0"],
    }.items():
        expect(
            page.get_by_label(pane).locator("tr", has_text="summed").locator("td")
        ).to_contain_text(cells)
    expect(page.get_by_label("Synced tables")).to_contain_text("No table is synced")
    page.click("nav >> text=Cache")
    expect(page.get_by_label("Columnar cache")).to_contain_text("watched")
    page.click("nav >> text=Cluster")
    expect(page.get_by_label("Workers")).to_contain_text("There are no workers")
    expect(page.get_by_label("Regions")).to_contain_text("watched")


def test_signing_in_and_a_pane_that_is_refused(tab, secure):
    tab.goto(f"{secure.url}#cache")
    tab.fill("[name=user]", "ann")
    tab.fill("[name=password]", "wrong")
    tab.press("[name=password]", "Enter")
    expect(tab.get_by_role("alert")).to_contain_text("28P01")
    tab.fill("[name=password]", "sésame")
    tab.press("[name=password]", "Enter")
    expect(tab.get_by_label("Columnar cache").get_by_role("alert")).to_contain_text("42501")
    expect(tab.locator("#user")).to_have_text("ann")
    tab.click("#sign-out")
    expect(tab.locator("#sign-in")).to_be_visible()


def test_another_sites_page_can_neither_run_sql_nor_frame_the_console(tab, service, tmp_path):
    (tmp_path / "index.html").write_text(
        f"""<iframe name="console" src="{service.url}"></iframe>
        <form method="post" enctype="text/plain" action="{service.url}query">
        <input name='{{"sql": "CREATE TABLE planted () --' value='"}}'><button>Go</button></form>"""
    )
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        try:
            tab.goto(f"http://127.0.0.1:{site.server_port}/")
        finally:
            site.shutdown()
    assert tab.frames[1].locator("#sql").count() == 0
    tab.evaluate(
        """url => Promise.allSettled(["cors", "no-cors"].map(mode => fetch(url, {
            mode, method: "POST", headers: {"Content-Type": "application/json"},
            body: '{"sql": "CREATE TABLE planted ()"}'})))""",
        f"{service.url}query",
    )
    tab.click("button")
    expect(tab.locator("body")).to_contain_text("other sites' pages are refused")
    assert refusal(service.post("TABLE planted")) == (400, "42P01")
