//! What the query log holds, and what it never does.

use std::fs;

use cubekv::{CuboidId, LoggedQuery, Select};

use crate::sandbox::{Sandbox, printed, run};
use crate::shop::{DIMENSIONS, definition, shop};

fn built() -> Sandbox {
    let sandbox = shop();
    sandbox.store.build(&definition(&sandbox, DIMENSIONS)).unwrap();
    sandbox
}

fn shapes(sandbox: &Sandbox) -> Vec<String> {
    let shape = |query: &LoggedQuery| {
        let filters =
            query.filters.iter().map(|own| format!("{}:{}:{:?}", own.dimension, own.ranges, own.one_in));
        let wanted = [&query.wanted_dimensions[..], &query.wanted_measures].concat().join(",");
        let (by, filters) = (query.by.join(","), Vec::from_iter(filters).join(","));
        format!(
            "{} by {by} where {filters} from {:?} wants {wanted}",
            query.count,
            query.cuboid.map(|id| id.0)
        )
    };
    sandbox.store.queries("C").unwrap().iter().map(shape).collect()
}

#[test]
fn every_process_logs_shapes_and_no_literal() {
    let sandbox = built();
    let missed = "select manager, sum(price * 1.0777), count(*) filter (where product = 'p77'), max(quantity) \
                  from t left join shops on shop_id = shops.id where channel = 'secret' and buyer_id > 777 group by 1";
    assert!(run(&sandbox, &["query", missed]).status.success());
    for product in ["p1", "p2", "p77", "p4"] {
        printed(&sandbox, &format!("get c product={product} channel=web"));
    }
    printed(&sandbox, "get c channel=web --no-log");
    for day in ["2024-01-03", "2024-01-04", "2024-01-05"] {
        sandbox.sql(&format!("select channel, sum(price) from t where day <= '{day}' and day > '2024-01-01' and product in ('p1', 'p77') group by 1")).unwrap();
    }
    let lookup = sandbox.store.cube("c").unwrap().lookup(["shop_id"]).unwrap();
    (0..2).for_each(|_| drop(lookup.total(&[Select::range(1..=8)]).unwrap()));
    let all = shapes(&sandbox);
    assert_eq!(all[0], "4 by  where product:1:None,channel:1:None from Some(48) wants ");
    assert!(all.contains(&"2 by  where shop_id:1:Some(4) from Some(2) wants ".to_owned()), "{all:?}");
    assert!(
        all.iter().any(|own| own.contains("by channel where day:1:Some(16),product:1:None from Some(49)")),
        "{all:?}"
    );
    let miss = "1 by shops.manager where buyer_id:1:Some(4),channel:1:None from None wants buyer_id,shops.manager,max(quantity),sum((price * ?))";
    assert!(all.contains(&miss.to_owned()), "{all:?}");
    assert_eq!(sandbox.store.queries("c").unwrap().iter().map(|query| query.count).sum::<u64>(), 10);
    let file = fs::read_to_string(sandbox.path("store/QUERIES")).unwrap();
    assert!(
        ["p77", "secret", "0777", "2024-", "web"].iter().all(|literal| !file.contains(literal)),
        "{file}"
    );
    assert!(
        printed(&sandbox, "log c --format csv").contains("4,\"\",\"product = ?, channel = ?\",48,4,\"\"")
    );
}

#[test]
fn many_lookups_are_counted_by_sampling() {
    let sandbox = built();
    let lookup = sandbox.store.cube("c").unwrap().lookup(["country"]).unwrap();
    fastrand::seed(1);
    (0..200_000).for_each(|_| drop(lookup.get(&["n1".into()]).unwrap()));
    let [only] = &sandbox.store.queries("c").unwrap()[..] else { panic!("there is one shape") };
    assert!(only.cuboid == Some(CuboidId(8)) && only.count.abs_diff(200_000) < 40_000, "{only:?}");
}

#[test]
fn the_log_is_bounded_and_never_fails_a_read() {
    let sandbox = built();
    let old = (0..60_000).map(|number| format!("{{\"cube\":\"c\",\"by\":[\"d{number}\"],\"count\":9}}\n"));
    let path = sandbox.write("store/QUERIES", String::from_iter(old) + "{\"cube\": \u{0}torn\n");
    printed(&sandbox, "scan c --by city");
    assert!(fs::metadata(&path).unwrap().len() <= 1 << 20);
    assert!(shapes(&sandbox).contains(&"1 by city where  from Some(4) wants ".to_owned()));

    fs::remove_file(&path).and_then(|()| fs::create_dir(&path)).unwrap();
    assert_eq!(printed(&sandbox, "scan c --by country --format csv").lines().count(), 5);
}
