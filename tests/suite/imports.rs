//! First definitions: guessed from files, and imported from Kylin's metadata.

use cubekv::lab::KylinImport;
use cubekv::{Definition, Encoding, JoinType};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, lines, printed, refused, run};
use crate::shop::{ROWS, shop};

/// Runs a command that prints a definition, and builds that.
fn built(sandbox: &Sandbox, command: &str) -> (String, Definition) {
    let toml = printed(sandbox, command);
    let definition = Definition::read(sandbox.write("printed.toml", &toml)).unwrap();
    sandbox.store.build(&definition).unwrap();
    (toml, definition)
}

fn names(definition: &Definition) -> Vec<&str> {
    definition.dimensions.iter().map(|dimension| dimension.name.as_str()).collect()
}

#[test]
fn init_finds_the_fact_its_joins_and_its_amounts() {
    let sandbox = shop();
    sandbox.write(
        "sizes.csv",
        "id,label\n".to_owned() + &String::from_iter((1..20).map(|id| format!("{id},l{id}\n"))),
    );
    let (toml, definition) = built(&sandbox, "init shops.csv t.csv sizes.csv");
    assert_eq!(
        (definition.fact.as_str(), definition.joins.len(), definition.joins[0].on.as_str()),
        ("t", 1, "t.shop_id = shops.\"id\"")
    );
    assert_eq!(names(&definition), ["day", "product", "channel", "city", "country", "manager"]);
    assert_eq!(
        Vec::from_iter(definition.measures.iter().map(|(_, sql)| sql)),
        ["count(*)", "sum(price)", "sum(quantity)"]
    );
    assert!(toml.contains("sizes is left out"), "{toml}");
    assert_eq!(sandbox.store.cube("t_cube").unwrap().stats().rows, ROWS as u64);
}

#[test]
fn init_takes_files_as_people_save_them() {
    let sandbox = Sandbox::new();
    let header = "\u{feff}Left At;Origin;Dest;Delay (min);Name\r\n";
    sandbox.write(
        "in/Flights 2023.csv",
        format!("{header}2023-01-01 10:00:00;BRN;ZRH;1,5;a\r\n2023-01-02 11:00:00;ZRH;GVA;NA;b\r\n"),
    );
    sandbox.write(
        "in/Flights 2024.csv",
        format!("{header}2024-01-01 10:00:00;GVA;BRN;2,25;a\r\n2024-01-02 11:00:00;ZRH;BRN;4;b\r\n"),
    );
    sandbox.write("in/order.csv", "faa,name\nBRN,\"Bern\n[x]\"\nGVA,Geneva\nZRH,Zurich\n");
    let output = run(&sandbox, &["init", "in/Flights 2023.csv", "in/order.csv", "in/Flights 2024.csv"]);
    let definition = Definition::read(sandbox.write("elsewhere/c.toml", output.stdout)).unwrap();
    sandbox.store.build(&definition).unwrap();
    assert_eq!(
        names(&definition),
        ["left_at_date", "Origin", "Dest", "Name", "origin_order_name", "dest_order_name"]
    );
    let cube = sandbox.store.cube("flights_cube").unwrap();
    assert_eq!(
        lines(&cube.scan().by(["origin_order_name"]).run().unwrap()),
        ["Bern\n[x]|1|1.50", "Geneva|1|2.25", "Zurich|2|4.00"]
    );
    assert_eq!(run(&sandbox, &["init", "missing.csv"]).status.code(), Some(3));
}

fn kylin() -> Sandbox {
    let sandbox = Sandbox::new();
    let table = |database: &str, name: &str, columns: &[(&str, &str)]| {
        let columns =
            Vec::from_iter(columns.iter().map(|(name, kind)| json!({"name": name, "datatype": kind})));
        sandbox.write(
            &format!("k/table/{name}.json"),
            json!({"database": database, "name": name, "columns": columns}).to_string(),
        );
    };
    table(
        "DEFAULT",
        "TRIPS",
        &[
            ("DAY", "date"),
            ("FROM_ID", "int"),
            ("TO_ID", "int"),
            ("FARE", "decimal"),
            ("TAGS", "array<string>"),
        ],
    );
    table("GEO", "STOPS", &[("ID", "int"), ("NAME", "varchar(20)"), ("ZONE_ID", "smallint")]);
    table("GEO", "ZONES", &[("ID", "int"), ("LABEL", "string")]);
    sandbox.write(
        "k/data/DEFAULT.TRIPS.csv",
        "2024-01-01,1,2,1.5,x\n2024-01-01,2,1,\\N,x\n2024-01-02,1,9,4.0001,x\n2024-01-02,1,1,-1,x\n",
    );
    sandbox.write("k/data/stops.csv", b"1,Z\xfcrich,7\n2,Bern,8\n");
    sandbox.write("k/data/GEO.ZONES/part-0.csv", "7,east\n8,west\n");
    let join = |table: &str, alias: &str, kind: &str, from: &str| json!({"table": table, "alias": alias, "join": {"type": kind, "primary_key": [format!("{alias}.ID")], "foreign_key": [from]}});
    let lookups = [
        join("GEO.ZONES", "ZONES", "inner", "START.ZONE_ID"),
        join("GEO.STOPS", "START", "INNER", "FROM_ID"),
        join("GEO.STOPS", "FINISH", "left", "DEFAULT.TRIPS.TO_ID"),
    ];
    let model = json!({"name": "m", "fact_table": "DEFAULT.TRIPS", "lookups": lookups, "filter_condition": "TRIPS.FARE IS NULL OR TRIPS.FARE > 0", "partition_desc": {"partition_date_column": "TRIPS.DAY"}});
    sandbox.write("k/model_desc/m.json", model.to_string());
    let measure = |name: &str, function: &str, values: &[&str], returned: &str| {
        let parameter =
            values.iter().rfold(Value::Null, |next, value| json!({"value": value, "next_parameter": next}));
        json!({"name": name, "function": {"expression": function, "parameter": parameter, "returntype": returned}})
    };
    let cube = json!({
        "name": "Trips_Cube", "model_name": "M", "description": "100% \"sure\" %x%", "engine_type": "HOLE", "null_string": null,
        "dimensions": [
            {"name": "FINISH_NAME", "table": "FINISH", "column": "NAME", "derived": null},
            {"name": "ANY", "table": "START", "column": null, "derived": ["NAME"]},
            {"name": "LABEL", "table": "GEO.ZONES", "column": "LABEL"},
        ],
        "measures": [
            measure("FARES", "SUM", &["TRIPS.FARE"], "decimal(19,4)"), measure("_COUNT_", "COUNT", &["1"], "bigint"),
            measure("ENDS", "COUNT_DISTINCT", &["to_id"], "bitmap"), measure("STARTS", "COUNT_DISTINCT", &["FROM_ID"], "hllc(12)"),
            measure("TOP", "TOP_N", &["FARE", "TO_ID"], "topn(1,4)"), measure("PAIRS", "COUNT_DISTINCT", &["FROM_ID", "TO_ID"], "hllc(10)"),
            measure("ALL", "RAW", &["FARE"], "raw"),
        ],
        "rowkey": {"rowkey_columns": [
            {"column": "FROM_ID", "encoding": "integer:2", "isShardBy": true}, {"column": "day", "encoding": "date"},
            {"column": "LABEL", "encoding": "fixed_length_hex:4"}, {"column": "NAME", "encoding": "fixed_length:9"},
        ]},
        "aggregation_groups": [{"includes": ["DAY", "ZONES.LABEL", "FROM_ID"], "select_rule": {"hierarchy_dims": [["LABEL", "FROM_ID"]], "mandatory_dims": ["DAY"], "joint_dims": [], "dim_cap": 2}}],
        "mandatory_dimension_set_list": [["FINISH.NAME"]], "cuboid_black_list": [5], "override_kylin_properties": {"a\nname = 'b'": "c"},
    });
    sandbox.write("k/cube_desc/c.json", cube.to_string().replace("\"HOLE\"", "%default_engine_type%"));
    sandbox
}

#[test]
fn a_kylin_cube_is_carried_over_or_listed() {
    let sandbox = kylin();
    let (toml, definition) = built(&sandbox, "import-kylin k --encoding latin1");
    assert_eq!(names(&definition), ["from_id", "day", "label", "finish_name", "start_name"]);
    assert_eq!(
        Vec::from_iter(definition.joins.iter().map(|join| (join.role(), join.kind))),
        [("start", JoinType::Inner), ("zones", JoinType::Inner), ("finish", JoinType::Left)]
    );
    assert_eq!(
        definition.rowkey.encodings,
        [("from_id".to_owned(), Encoding::Integer(2)), ("finish_name".to_owned(), Encoding::FixedLength(9))]
    );
    assert_eq!(
        (definition.rowkey.shard_by.as_deref(), definition.plan().unwrap().len()),
        (Some("from_id"), 5)
    );
    assert_eq!(
        lines(&sandbox.store.cube("trips_cube").unwrap().scan().by(["start_name", "label"]).run().unwrap()),
        ["Bern|west|NULL|1|1|1|NULL", "Zürich|east|5.5001|2|2|1|[{\"item\":9,\"weight\":4.0001}]"]
    );
    for lost in [
        "PAIRS",
        "RAW(fare)",
        "fixed_length_hex:4",
        "dim_cap",
        "cuboid_black_list",
        "override_kylin_properties",
        "partition by TRIPS.DAY",
        "array<string>",
    ] {
        assert!(
            toml.lines().any(|line| line.starts_with('#') && line.contains(lost)),
            "{lost} is not in {toml}"
        );
    }
}

#[test]
fn kylin_metadata_that_falls_short_is_named() {
    let sandbox = kylin();
    let import = || KylinImport::new(sandbox.path("k"));
    assert!(
        import().data(Some(sandbox.path("none"))).run().unwrap().to_toml().unwrap().contains("is not there")
    );
    sandbox.write("k/cube_desc/d.json", r#"{"name": "other", "model_name": "n"}"#);
    refused(import().run(), &["Trips_Cube, other"]);
    refused(import().cube(Some("other".into())).run(), &["unknown model `n`"]);
    sandbox.remove("k/table/ZONES.json");
    refused(import().cube(Some("trips_cube".into())).run(), &["GEO.ZONES"]);
    sandbox.write("k/cube_desc/d.json", "{\n\"name\": ");
    refused(import().run(), &["d.json", "line 2"]);
}
