//! Publishing to a folder. tests/cluster does the same with S3, and with its failures.

use cubekv::Store;

use crate::format::released;
use crate::sandbox::{cells, refused};

#[test]
fn a_replica_holds_just_what_is_published() {
    let sandbox = released();
    let (primary, url) = (&sandbox.store, sandbox.path("shelf/cubes").display().to_string());
    let store = Store::open(sandbox.path("replica")).unwrap();
    let mut replica = store.follow(&url).unwrap();
    refused(replica.fetch(), &["nothing is published"]);
    assert_eq!(primary.publish(&url, &["EVERY"], false).unwrap().cubes, ["every"]);
    assert_eq!(replica.fetch().unwrap().cubes, ["every"]);
    let open = store.cube("every").unwrap();
    assert_eq!(cells(&open), cells(&primary.cube("every").unwrap()));

    primary.merge("every").unwrap();
    let (sent, fetched) = (primary.publish(&url, &[], false).unwrap(), replica.fetch().unwrap());
    assert_eq!((fetched.files, fetched.bytes, open.stats().segments), (sent.files, sent.bytes, 2));
    assert_eq!(store.follow(&url).unwrap().fetch().unwrap().files, 0);

    primary.drop_cube("classic").unwrap();
    for (prune, left) in [(false, &["classic", "every"][..]), (true, &["every"])] {
        primary.publish(&url, &[], prune).unwrap();
        replica.fetch().unwrap();
        assert_eq!(store.cubes().unwrap(), left);
    }
}

#[test]
fn neither_kind_of_store_is_taken_for_the_other() {
    let sandbox = released();
    let url = sandbox.path("shelf").display().to_string();
    sandbox.store.publish(&url, &[], false).unwrap();
    refused(sandbox.store.follow(&url), &["of its own"]);
    let store = Store::open(sandbox.path("replica")).unwrap();
    store.follow(&url).unwrap().fetch().unwrap();
    refused(store.drop_cube("every"), &["is a replica", "REPLICA"]);
    sandbox.remove("replica/REPLICA");
    store.drop_cube("every").unwrap();
}

#[test]
fn a_damaged_segment_is_not_published() {
    let sandbox = released();
    let file = &sandbox.found("store/every.cube/*/*.sst")[0];
    let mut bytes = std::fs::read(file).unwrap();
    bytes[9] ^= 1;
    std::fs::write(file, bytes).unwrap();
    refused(sandbox.store.publish(sandbox.path("shelf").to_str().unwrap(), &[], false), &["damaged"]);
    assert!(!sandbox.path("shelf/CUBEKV-MANIFEST").exists());
}
