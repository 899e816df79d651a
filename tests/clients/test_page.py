"""The page, in headless Chromium."""

import csv
import os

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import FORMULA, MARKUP, STAR, Server, Store

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=QUIET)


@pytest.fixture
def page(browser, server):
    """It fails a test in which the page throws, opens a dialog or asks another site for anything."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog.dismiss()))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or trouble.append(request.url))
    page.goto(f"http://127.0.0.1:{server.http_port}/")
    expect(page.locator("#pivot-table td").first).to_be_visible()
    yield page
    page.close()
    assert trouble == []


def expect_cells(page, table: str, rows: list[tuple]) -> None:
    shown = [
        "NULL" if cell is None else cell if isinstance(cell, str) else f"{cell:,}"
        for row in rows
        for cell in row
    ]
    expect(page.locator(f"#{table} td")).to_have_text(shown)


def downloaded(page, button: str) -> list[list[str]]:
    with page.expect_download() as download:
        page.click(button)
    return list(csv.reader(download.value.path().read_text(encoding="utf-8").splitlines()))


def test_the_pivot_drills_down_a_hierarchy_and_back(page, oracle):
    def totals(by: str, where: str = "true") -> list[tuple]:
        return oracle.sql(
            f"select {by}, sum(price) from {STAR} where {where} group by 1 order by 1 nulls first"
        ).fetchall()

    expect_cells(page, "pivot-table", totals("country"))
    page.locator("#chart .bar", has_text="FR").click()
    expect_cells(page, "pivot-table", totals("city", "country = 'FR'"))
    lyon, paris = (bar.bounding_box()["width"] for bar in page.locator("#chart i").all())
    (_, less), (_, more) = totals("city", "country = 'FR'")
    assert lyon / paris == pytest.approx(float(less / more), abs=0.01)
    page.get_by_role("button", name="All", exact=True).click()
    page.locator("#pivot-table").get_by_role("button", name="NULL").click()
    expect_cells(page, "pivot-table", totals("city", "country is null"))


def test_totals_across_columns_are_read_and_not_added(page, oracle):
    page.select_option("#measure", "buyers")
    page.select_option("#columns", "paid")
    each = (
        f"count(distinct buyer) filter (where {own})" for own in ("paid is null", "not paid", "paid", "true")
    )
    sql = f"select country, {', '.join(each)} from {STAR} group by 1 order by 1 nulls first"
    expect_cells(page, "pivot-table", oracle.sql(sql).fetchall())


def test_the_sql_box_names_its_cuboid_and_the_lattice_shows_the_hit(page):
    cuboid = page.locator('#lattice [data-cuboid="51"]')
    expect(page.locator("#lattice [data-cuboid]")).to_have_count(48)
    expect(cuboid).to_contain_text(", 0 hits")
    page.fill("#text", "select count(*) from orders group by day, shop_id, channel, paid")
    page.press("#text", "Control+Enter")
    expect(page.locator("#answered")).to_contain_text("cube sales, cuboid 51")
    expect(page.locator("#answered")).to_contain_text("The first 1000 rows")
    expect(cuboid).to_contain_text(", 1 hits")
    page.fill("#text", "select 12345678901234567890.12 as n, min(id) from crm.shops")
    page.click("#run")
    expect_cells(page, "sql-table", [("12345678901234567890.12", 1)])


def test_data_stays_text_in_the_page_and_its_downloads(page):
    page.select_option("#rows", "channel")
    page.fill("#text", f'select channel as "{MARKUP}" from orders group by 1')
    page.click("#run")
    for place in ("#pivot-table", "#chart", "#sql-table thead", "#sql-table tbody"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    for button in ("#pivot-csv", "#sql-csv"):
        first = [row[0] for row in downloaded(page, button) if row]
        assert f"'{FORMULA}" in first and FORMULA not in first and MARKUP in first
    page.fill("#text", f'select "{MARKUP}" from orders')
    page.click("#run")
    expect(page.locator("#sql-error")).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_freshness_follows_the_files_and_names_stay_text(page, tmp_path):
    store = Store(tmp_path)
    cube = (
        f"name='c'\nfact='t'\ndimensions=[{{name='{MARKUP}', expr='k'}}]\ntables.t='t/'\nmeasures.s='sum(v)'"
    )
    store.write("t/1.csv", "k,v\na,1\n")
    with Server(store) as server:
        page.goto(f"http://127.0.0.1:{server.http_port}/")
        expect(page.locator("#cubes")).to_contain_text("No cube yet")
        store.build(cube)
        expect(page.locator("#cubes .fresh")).to_have_text("Fresh")
        expect(page.locator("#lattice")).to_contain_text(MARKUP)
        store.write("t/<b>.csv", "k,v\na,2\n")
        expect(page.locator("#cubes .stale")).to_contain_text("<b>.csv is new")
        store.build(cube)
        expect_cells(page, "pivot-table", [("a", 3)])
        expect(page.locator("img, b")).to_have_count(0)


def test_named_hierarchies_and_grains_are_drilled_down(browser, tmp_path):
    store = Store(tmp_path)
    store.write(
        "t.csv",
        "ts,land,city,v\n2024-03-31T22:30:00Z,CH,Bern,1\n2024-04-02T10:00:00Z,CH,Chur,2\n2024-03-05T10:00:00Z,AT,Graz,4\n",
    )
    store.build("""
        name = "c"
        fact = "t"
        timezone = "Europe/Zurich"
        dimensions = ["city", "land", { name = "ts", grains = ["day", "month"] }]
        tables.t = "t.csv"
        measures.total = "sum(v)"
        hierarchies.place = ["land", "city"]
    """)
    with Server(store) as server, browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{server.http_port}/")
        expect_cells(page, "pivot-table", [("AT", 4), ("CH", 3)])
        page.locator("#chart .bar", has_text="CH").click()
        expect_cells(page, "pivot-table", [("Bern", 1), ("Chur", 2)])
        page.get_by_role("button", name="All", exact=True).click()
        page.select_option("#rows", "ts_month")
        page.locator("#chart .bar", has_text="2024-04").click()
        days = [("2024-04-01T00:00:00+02:00", 1), ("2024-04-02T00:00:00+02:00", 2)]
        expect_cells(page, "pivot-table", days)
        asked = {
            "sql": "cube select total from c where time_range_in(ts, ?, '2024-05')",
            "parameters": ["2024-04"],
        }
        assert server.api("/api/query", asked)["rows"] == [{"total": 3}]
