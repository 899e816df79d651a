//! Stars and snowflakes.

use cubekv::BuildOptions;

use crate::sandbox::{Sandbox, cells, refused};

fn star() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "from_id,to_id,kind,v\n1,2,x,1\n2,2,y,2\n3,1,x,4\n,9000000000,y,8\n");
    sandbox.write("port.csv", "id,land,fee\n1,CH,10\n2,AT,20\n9000000000,ZZ,0\n");
    sandbox.write("land.csv", "code,name\nCH,Swiss\nAT,Austrian\n,Nobody\n");
    sandbox.write("rate.csv", "port,kind,label\n2,x,two-x\n2,y,two-y\n1,y,one-y\n1,y,again\n");
    sandbox
}

const TABLES: &str =
    "tables = { t = 't.csv', 'geo.port' = 'port.csv', land = 'land.csv', rate = 'rate.csv' }\n";

#[test]
fn roles_snowflakes_and_composite_keys() {
    let sandbox = star();
    let cube = sandbox.build(&format!(
        "{TABLES}dimensions = ['name', 'b.land', {{ name = 'tag', expr = \"coalesce(label, 'none') || a.id\" }}]
         measures = {{ v = 'sum(v)', fees = 'sum(b.fee)', both = 'sum(a.fee * v)' }}
         joins = [
           {{ table = 'geo.port', as = 'a', on = 'from_id = a.id' }},
           {{ table = 'geo.port', as = 'b', on = 'b.id = t.to_id' }},
           {{ table = 'land', on = 'a.land = code' }},
           {{ table = 'rate', on = 'to_id = port and kind = rate.kind' }},
         ]"
    ));
    assert_eq!(
        cells(&cube.unwrap()),
        [
            "NULL|CH|NULL|4|10|NULL",
            "NULL|ZZ|NULL|8|0|NULL",
            "Austrian|AT|two-y2|2|20|40",
            "Swiss|AT|two-x1|1|20|10"
        ]
    );
}

#[test]
fn inner_joins_and_filters_drop_rows_and_say_so() {
    let sandbox = star();
    let cube = sandbox
        .build(&format!(
            "{TABLES}dimensions = ['land']\nmeasures.v = 'sum(v)'\nfilter = 'v < 8 and port.fee < 20'
             joins = [{{ table = 'geo.port', on = 'from_id = id', type = 'inner' }}]"
        ))
        .unwrap();
    assert_eq!(cells(&cube), ["CH|1"]);
    let report = sandbox
        .store
        .build_with(&cube.definition().unwrap(), &BuildOptions::default().rebuild(true))
        .unwrap();
    assert_eq!((report.rows_read, report.rows, report.joins[0].unmatched), (4, 1, 1));
}

#[test]
fn a_lookup_row_that_no_fact_uses_cannot_fail_the_build() {
    let sandbox = star();
    let dimension = "{ name = 'square', expr = 'id * id' }";
    let build = |key| {
        sandbox.build(&format!("{TABLES}dimensions = [{dimension}]\nmeasures.v = 'sum(v)'\njoins = [{{ table = 'geo.port', on = '{key} = id' }}]"))
    };
    assert_eq!(cells(&build("from_id").unwrap()), ["NULL|12", "1|1", "4|2"]);
    refused(build("to_id"), &["dimension `square`", "line 5", "verflow"]);
}

#[test]
fn wrong_joins_are_named() {
    let sandbox = star();
    let build = |dimension, joins| {
        sandbox
            .build(&format!("{TABLES}dimensions = ['{dimension}']\nmeasures.v = 'sum(v)'\njoins = [{joins}]"))
    };
    refused(
        build("label", "{ table = 'rate', on = 'from_id = port' }"),
        &["the key `1`", "table `rate`", "t.csv, line 2"],
    );
    refused(build("label", "{ table = 'rate', on = 'kind = kind' }"), &["qualify it"]);
    refused(build("label", "{ table = 'rate', on = 'to_id < port' }"), &["equal to"]);
    refused(build("label", "{ table = 'rates', on = 'to_id = port' }"), &["did you mean `rate`"]);
    let twice = "{ table = 'geo.port', as = 'a', on = 'from_id = id' }, { table = 'geo.port', as = 'b', on = 'to_id = b.id' }";
    refused(build("fee", twice), &["a.fee or b.fee"]);
}
