//! A small star with hierarchies, skew and NULLs, for the lab's tests.

use cubekv::Definition;
use fastrand::Rng;

use crate::sandbox::Sandbox;

pub const ROWS: usize = 20_000;
pub const DIMENSIONS: &str = "dimensions = ['day', 'shop_id', 'city', 'country', 'product', 'channel']";

/// Writes `t.csv` and `shops.csv`. A shop settles its city, and a city its country.
pub fn shop() -> Sandbox {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(3));
    let row = |id: usize| {
        let (month, day, product) =
            (random.u8(1..=6), random.u8(1..=15), (random.f64().powi(3) * 300.0) as u32);
        let (shop, channel, cents) =
            (random.u8(1..=40), ["web", "store", ""][random.usize(..3)], random.u32(..50_000));
        let (buyer, quantity) = (random.u32(..3000), random.u8(1..9));
        format!(
            "{id},2024-{month:02}-{day:02},{shop},p{product},{channel},{buyer},{}.{:02},{quantity}\n",
            cents / 100,
            cents % 100
        )
    };
    sandbox.write(
        "t.csv",
        "id,day,shop_id,product,channel,buyer_id,price,quantity\n".to_owned()
            + &String::from_iter((0..ROWS).map(row)),
    );
    let shops = (1..=40).map(|id| format!("{id},c{},n{},m{}\n", id % 20, id % 4, id % 7));
    sandbox.write("shops.csv", "id,city,country,manager\n".to_owned() + &String::from_iter(shops));
    sandbox
}

/// The cube `c`, which is also saved as `cube.toml`. `rest` has its dimensions, and may have measures.
pub fn definition(sandbox: &Sandbox, rest: &str) -> Definition {
    let toml = format!(
        "name = 'c'\nfact = 't'\ntables = {{ t = 't.csv', shops = 'shops.csv' }}\n\
         joins = [{{ table = 'shops', on = 'shop_id = shops.id' }}]\nmeasures.revenue = 'sum(price)'\n{rest}"
    );
    Definition::read(sandbox.write("cube.toml", toml)).unwrap()
}
