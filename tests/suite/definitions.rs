//! The cuboids that a definition gives, and the mistakes that it is told of.

use cubekv::{Definition, Result};

use crate::sandbox::{Sandbox, refused};

fn plan(dimensions: &str, rest: &str) -> Result<Vec<u64>> {
    let dimensions: Vec<&str> = dimensions.split(' ').collect();
    let toml =
        format!("name = 'c'\nfact = 't'\ndimensions = {dimensions:?}\nmeasures.n = 'count(*)'\n{rest}");
    Ok(Definition::parse(&toml)?.plan()?.iter().map(|cuboid| cuboid.id.0).collect())
}

#[test]
fn rules_choose_the_cuboids() {
    assert_eq!(plan("a b", "").unwrap(), [0, 1, 2, 3]);
    assert_eq!(plan("a b c", "groups = [{ mandatory = ['B'] }]").unwrap(), [2, 3, 6, 7]);
    assert_eq!(plan("a b c", "groups = [{ hierarchies = [['c', 'a', 'b']] }]").unwrap(), [0, 4, 5, 7]);
    assert_eq!(plan("a b c", "groups = [{ joints = [['a', 'c']] }]").unwrap(), [0, 2, 5, 7]);
    assert_eq!(plan("a b c", "groups = [{ includes = ['a'] }, { includes = ['c'] }]").unwrap(), [0, 1, 4, 7]);
    assert_eq!(plan("a b c", "cuboids = [['b'], []]").unwrap(), [0, 2, 7]);
    let capped = "groups = [{ mandatory = ['a'], joints = [['b', 'c']], max_dimensions = 1 }]";
    assert_eq!(plan("a b c d e", capped).unwrap(), [1, 7, 9, 17, 31]);
}

#[test]
fn limits_are_refused_with_the_way_out() {
    let names = |count| (0..count).map(|n| format!("d{n}")).collect::<Vec<_>>().join(" ");
    assert_eq!(plan(&names(15), "").unwrap().len(), 32_768);
    refused(plan(&names(16), ""), &["32768 cuboids", "groups"]);
    assert_eq!(plan(&names(63), "groups = [{ max_dimensions = 1 }]").unwrap().last(), Some(&(u64::MAX >> 1)));
    refused(plan(&names(64), "cuboids = []"), &["at most 63"]);
}

#[test]
fn mistakes_are_named() {
    let mistakes: [(&str, &[&str]); 10] = [
        ("storage.cell_per_page = 4", &["line 5", "did you mean `cells_per_page`"]),
        ("tables.t = { path = 'x', delimeter = ';' }", &["did you mean `delimiter`"]),
        ("rowkey.shard_by = 'regoin'", &["rowkey.shard_by", "did you mean `region`"]),
        ("rowkey.shards = 2", &["needs shard_by"]),
        ("rowkey.encodings.day = 'integer(9)'", &["1 to 8 bytes"]),
        ("storage.cells_per_page = 0", &["from 1 to 65536"]),
        ("groups = [{ includes = ['day'], mandatory = ['region'] }]", &["group 1", "not in includes"]),
        ("groups = [{ mandatory = ['day'], hierarchies = [['day']] }]", &["`day`", "one rule"]),
        ("measures.Day = 'count(*)'", &["named `Day`"]),
        ("joins = [{ table = 's', on = 'a = b' }, { table = 'S', on = 'c = b' }]", &["own `as`"]),
    ];
    for (rest, words) in mistakes {
        refused(plan("day region", rest), words);
    }
    refused(
        Definition::parse("name = '../c'\nfact = 't'\ndimensions = []\nmeasures.n = 'count(*)'")
            .unwrap()
            .plan(),
        &["letters"],
    );
}

#[test]
fn a_definition_survives_its_cube() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "k,v\na,1\n");
    let cube = sandbox
        .build(
            "dimensions = ['k', { name = 'big', expr = 'v > 1' }]\ntables.t = { path = 't.csv', types.v = 'int' }\n\
             measures = { z = 'sum(v)', a = 'count(*)' }\nrowkey.encodings.k = 'fixed_length(2)'",
        )
        .unwrap();
    let written = Definition::read(sandbox.folder.path().join("cube.toml")).unwrap();
    assert_eq!(cube.definition().unwrap().to_toml().unwrap(), written.to_toml().unwrap());
    assert_eq!(cube.measures().iter().map(|measure| &measure.name).collect::<Vec<_>>(), ["z", "a"]);
}
