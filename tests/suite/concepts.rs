//! CUBE SELECT on one fact table, and DESCRIBE.

use crate::sandbox::{Sandbox, lines, refused};

fn sales() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "day,from_id,to_id,Net Price,kind\n2024-03-01,1,2,10,a\n2024-03-01,1,1,200,it''s\n2024-04-02,2,1,50,a\n2024-04-02,9,2,1,\\'\n2024-04-03,1,1,1000,test\n");
    sandbox.write("cities.csv", "id,city,land_id\n1,Bern,7\n2,Graz,8\n");
    sandbox.write("lands.csv", "id,land,size\n7,CH,41\n8,AT,84\n");
    let definition = r#"
        filter = "KIND <> 'test'"
        dimensions = [{ name = "day", grains = ["day", "month"] }, "kind", "origin.city", "land", { name = "big", expr = '"Net Price" > 20' }]
        tables = { t = "t.csv", "geo.cities" = "cities.csv", lands = "lands.csv" }
        joins = [
          { table = "geo.cities", as = "origin", on = "from_id = origin.id" },
          { table = "lands", on = "land_id = lands.id" },
          { table = "geo.cities", as = "goal", on = "to_id = goal.id", type = "inner" },
        ]
        measures = { Revenue = 'SUM("Net Price")', peak = 'max("Net Price")', orders = "count(*)", kinds = "count(distinct kind)" }
        expressions = { basket = "revenue / orders", double_basket = "2 * basket", label = "land || ': ' || city", circle = "1 + circle" }
        hierarchies = { place = ["land", "city"] }
    "#;
    sandbox.build(definition).unwrap();
    sandbox
}

#[test]
fn joins_aggregates_and_grouping_are_filled_in() {
    let sandbox = sales();
    let mut session = sandbox.store.session().cube_only(true);
    for (sql, rows) in [
        ("CUBE SELECT City, revenue FROM c ORDER BY revenue DESC", &["Bern|210", "Graz|50", "NULL|1"][..]),
        (
            "cube select label, double_basket from c where land is not null order by 1",
            &["AT: Graz|100", "CH: Bern|210"],
        ),
        ("cube select upper(city) u, revenue * length(upper(city)) from c having u <> 'BERN'", &["GRAZ|200"]),
        ("cube select s.land from c s where revenue > 60", &["CH"]),
        ("cube select distinct kinds from c group by city order by 1", &["1", "2"]),
        (
            "cube select day_month, big, sum(revenue), count(*) from c order by 1, 2 limit 3",
            &["2024-03-01|false|10|1", "2024-03-01|true|200|1", "2024-04-01|false|1|1"],
        ),
        (
            "cube select month(day), rank() over (order by peak), sum(revenue) over () from c order by 1",
            &["3|2|261", "4|1|261"],
        ),
        (
            "cube select land, orders, grouping__id from c where land = 'CH' group by land with rollup order by 3",
            &["NULL|2|0", "CH|2|1"],
        ),
        ("cube select revenue from c where kind = 'it''''s'", &["200"]),
        ("cube select revenue from c where kind = '\\'''", &["1"]),
        ("cube select revenue from c where kind = 'a'", &["60"]),
        ("cube select revenue, 'x' from c where time_range_in(day, '2024-03', '2024-04')", &["210|x"]),
        ("cube select revenue, 'y' from c where time_range_in(day, '2024-04-02', 'now')", &["51|y"]),
        ("select max(r) from (cube select city, revenue r from c) where city <> 'Bern'", &["50"]),
        (
            "with a as (cube select peak from c) select * from a union all cube select orders from c order by 1",
            &["4", "200"],
        ),
    ] {
        assert_eq!(
            session.query(sql).and_then(|mut rows| rows.to_batch()).map(|rows| lines(&rows)).expect(sql),
            rows,
            "{sql}"
        );
    }
    let prepared = session
        .prepare("cube select city || ?, revenue from c where land = ? and time_range_in(day, ?, '2025')")
        .unwrap();
    let rows =
        session.execute(&prepared, &["!".into(), "AT".into(), "2024".into()]).unwrap().to_batch().unwrap();
    assert_eq!(lines(&rows), ["Graz!|50"]);
    let columns = session.query("cube select *, upper(kind), kind from c").unwrap().schema();
    let names = Vec::from_iter(columns.fields().iter().map(|field| field.name().as_str()));
    assert_eq!(
        names,
        ["day", "kind", "city", "land", "big", "revenue", "peak", "orders", "kinds", "upper(kind)", "kind_"]
    );
}

#[test]
fn any_column_of_a_joined_table_is_read_from_the_files() {
    let sandbox = sales();
    assert_eq!(
        sandbox.sql("cube select goal.city, size, min(\"net price\") from c where size > 50").unwrap(),
        ["Bern|84|50"]
    );
    assert_eq!(
        sandbox
            .sql("cube select revenue from c where city in (cube select city from c having peak > 100)")
            .unwrap(),
        ["210"]
    );
    for (sql, words) in [
        ("cube select land_id from c", &["origin.land_id or goal.land_id"][..]),
        ("cube select revenu from c", &["did you mean `Revenue`"]),
        ("cube select circle from c", &["name themselves"]),
        ("cube select avg(revenue) from c", &["already"]),
        ("cube select revenue from c join lands on true", &["one cube"]),
        ("cube select revenue from t", &["unknown cube `t`"]),
        ("cube select 1 from c", &["needs a dimension"]),
        ("cube select revenue from c where time_range_in(day, '1 March', '2025')", &["`1 March` is no time"]),
        ("cube select revenue from c where time_range_in(day, day, '2025')", &["constants"]),
        ("select time_range_in(", &["time_range_in takes"]),
    ] {
        refused(sandbox.sql(sql), words);
    }
}

#[test]
fn describe_lists_what_can_be_named() {
    let sandbox = sales();
    let rows = sandbox.sql("DESCRIBE c").unwrap();
    for row in [
        "day_month|dimension|date|day, by the month in UTC",
        "orders|measure|bigint|count(*)",
        "label|expression|NULL|land || ': ' || city",
        "place|hierarchy|NULL|land > city",
        "NULL|hierarchy|NULL|day_month > day",
        "goal|lookup table|NULL|geo.cities on to_id = goal.id",
    ] {
        assert!(rows.iter().any(|own| own == row), "{row} is not in {rows:?}");
    }
    assert_eq!(sandbox.sql("describe geo.cities").unwrap()[1], "city|column|string|NULL");
    refused(
        sandbox.build(
            "dimensions = ['kind']\ntables.t = 't.csv'\nmeasures.n = 'count(*)'\nhierarchies.h = ['knd']",
        ),
        &["hierarchy `h`", "`kind`"],
    );
}
