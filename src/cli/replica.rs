//! What `publish` and `fetch` say, and the thread with which `serve` follows a publication.

use std::time::Duration;

use cubekv::{Published, Replica, Result, Store};
use indicatif::DecimalBytes;

use super::output::printable;

pub fn describe(verb: &str, moved: &Published) -> String {
    let size = format!("{} file(s), {}", moved.files, DecimalBytes(moved.bytes));
    let removed = moved.removed.iter().map(|cube| format!("; removed {cube}"));
    match moved.cubes.is_empty() {
        true => format!("{verb} no new version: {size}{}", String::from_iter(removed)),
        false => format!("{verb} {}: {size}{}", moved.cubes.join(", "), String::from_iter(removed)),
    }
}

/// A replica that has something to serve: what it had, or else a first fetch.
pub fn ready(store: &Store, url: &str) -> Result<Replica> {
    let mut replica = store.follow(url)?;
    if store.cubes()?.is_empty() {
        replica.fetch()?;
    }
    Ok(replica)
}

/// Fetches for as long as the process lives. A failure is told once, and leaves the store as it was.
pub fn follow(mut replica: Replica, every: Duration) {
    std::thread::spawn(move || {
        let mut failing = None;
        loop {
            let fetched = replica.fetch().map_err(|error| error.to_string());
            match &fetched {
                Err(why) if failing.as_ref() == Some(why) => {}
                Err(why) => eprintln!("warning: still serving the cubes as they were: {}", printable(why)),
                Ok(fetched) if failing.is_some() || fetched.files + fetched.removed.len() > 0 => {
                    eprintln!("{}", describe("fetched", fetched));
                }
                Ok(_) => {}
            }
            failing = fetched.err();
            std::thread::sleep(every);
        }
    });
}
