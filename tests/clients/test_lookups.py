"""A kept lookup is proved for one query's values and then run on others. It must be right for all."""

import datetime
import random
from decimal import Decimal

import psycopg
import pytest

from harness import CHANNELS, STAR, Server, Store

ALL = "sum(price), sum(quantity), count(*), count(price), avg(quantity), max(weight), count(distinct buyer)"
DAYS = [datetime.date(2023, 12, 25) + datetime.timedelta(3 * step) for step in range(30)]
CHOICES = {
    "shop": [*range(8), *range(8), None, -1, Decimal("2.0"), Decimal("2.5"), 2.5, 10**25],
    "day": [*DAYS, *map(str, DAYS), None, datetime.datetime(2024, 1, 9, 12)],
    "channel": [*CHANNELS, "", "WEB", "web ", "7", "a\\b", "--", "?"],
    "city": ["Bern", "Paris", "Zürich", "Oslo"],
    "paid": [True, False, None],
    "count": [0, 1, 1, 1, 2],
}
KEPT = [
    f"select {ALL} from orders where shop_id = {{shop}} and day = {{day}}",
    f"select {ALL} from orders where channel = {{channel}} and shop_id = {{shop}}",
    f"select {ALL} from orders where day between {{day}} and {{day}}",
    f"select {ALL} from orders where shop_id > {{shop}} and (shop_id <= {{shop}} and day < {{day}})",
    f"select {ALL} from orders where shop_id in ({{shop}}, {{shop}}) and channel >= {{channel}}",
    f"select {ALL} from {STAR} where city = {{city}} and paid = {{paid}}",
    # An inner join leaves out the shop that the cube keeps.
    f"select {ALL} from orders join crm.shops on shop_id = shops.id where day = {{day}}",
    "select count(*) as n, day, shop_id from orders where shop_id = {shop} and day = {day} group by 3, 2",
]
OTHERS = [
    "select shop_id, count(*) from orders where shop_id >= {shop} group by 1",
    "select count(*) from orders where shop_id = {shop} or day = {day}",
    "select count(*) from orders where shop_id = {shop} and shop_id = {shop}",
    "select count(*) from orders where not shop_id = {shop}",
    "select count(*) from orders where shop_id + {count} = {shop}",
    "select count(*) from orders where shop_id = {shop} and quantity = {count}",
    "select count(*) from orders where shop_id = {shop} limit {count}",
    "select count(*) + {count} from orders where shop_id = {shop}",
    "select count(*) from orders where shop_id = {shop} having count(*) > 800 * {count}",
    "select count(*) filter (where shop_id = {shop}) from orders where day = {day}",
    "select count(*) from orders where shop_id = {shop} group by rollup (shop_id)",
]


def filled(template: str, draw: random.Random) -> tuple[str, list[object]]:
    """With `%s` for each value."""
    head, *parts = template.split("{")
    names = [part.split("}") for part in parts]
    return head + "".join(f"%s{rest}" for _, rest in names), [draw.choice(CHOICES[name]) for name, _ in names]


@pytest.mark.parametrize("form", ["text", "prepared", "binary"])
@pytest.mark.parametrize("template", KEPT + OTHERS)
def test_any_values_give_the_answer_of_the_files(server, client, oracle, template, form):
    draw, before = random.Random(template), server.metric("direct_lookups_total")
    cursor = psycopg.ClientCursor(client) if form == "text" else client.cursor(binary=form == "binary")
    for _ in range(40):
        sql, values = filled(template, draw)
        expected = oracle.execute(sql.replace("%s", "?"), values).fetchall()
        ours = cursor.execute(sql, values).fetchall()
        assert sorted(ours, key=str) == sorted(expected, key=str), values
    if template in KEPT:
        assert server.metric("direct_lookups_total") > before


def test_a_kept_lookup_has_the_columns_of_the_first_run(client):
    sql = f'select day as "Day", {ALL} from orders where day = %s group by 1'
    first, *later = [repr(client.execute(sql, [day]).description) for day in DAYS[5:8]]
    assert later == [first, first]


def test_the_statements_of_a_script_are_not_taken_for_each_other(client, oracle):
    statements = ["select count(*) from orders", "select sum(quantity) from orders"] * 2
    ours = [own.fetchall() for own in client.execute(";".join(statements)).results()]
    assert ours == [oracle.sql(sql).fetchall() for sql in statements]


def test_a_filtered_cube_answers_only_for_the_literal_that_was_proved(tmp_path):
    store = Store(tmp_path)
    store.write("t.csv", "k,state,v\n1,ok,1\n1,test,10\n2,ok,100\n2,test,1000\n")
    store.build(
        "name='c'\nfact='t'\nfilter=\"state = 'ok'\"\ndimensions=['k']\ntables.t='t.csv'\nmeasures.s='sum(v)'"
    )
    cases = [("ok", 1, 1), ("ok", 2, 100), ("test", 2, 1000), ("ok", 1, 1), ("test", 1, 10)]
    with Server(store) as server, server.connect() as client:
        for cursor in (psycopg.ClientCursor(client), client.cursor()):
            for state, key, total in cases:
                cursor.execute("select sum(v) from t where state = %s and k = %s", [state, key])
                assert cursor.fetchone() == (total,)
        assert server.metric("direct_lookups_total") >= 2


def test_timestamps_decimals_and_derived_dimensions(tmp_path):
    store = Store(tmp_path)
    store.write("t.csv", "at,rate,k,v\n2024-01-01 08:00:00,0.10,1,1\n2024-01-01 08:00:00.5,2.00,2,10\n")
    store.write("l.csv", "id,name\n1,a\n2,b\n")
    store.build("""
        name = 'c'
        fact = 't'
        dimensions = ['at', 'rate', 'k', { name = 'name', derived = true }]
        joins = [{ table = 'l', on = 'k = id' }]
        tables = { t = 't.csv', l = 'l.csv' }
        measures.s = 'sum(v)'
    """)
    eight, zurich = datetime.datetime(2024, 1, 1, 8), datetime.timezone(datetime.timedelta(hours=1))
    cases = {
        "t.at <= %s": [(eight, 1), (eight.replace(second=1), 11), (eight.replace(tzinfo=zurich), None)],
        "rate = %s": [(2, 10), (Decimal("0.1"), 1), (Decimal("0.101"), None), (Decimal("2.000"), 10)],
        "name = %s": [("a", 1), ("b", 10), ("c", None)],
    }
    with Server(store) as server, server.connect() as client:
        for condition, values in cases.items():
            before = server.metric("direct_lookups_total")
            for value, total in values:
                sql = f"select sum(v) from t left join l on k = id where {condition}"
                assert client.execute(sql, [value]).fetchone() == (total,), (condition, value)
            assert server.metric("direct_lookups_total") > before
