//! A seeded fuzzer: it changes valid inputs a little, and names the one on which the code panics.
//!
//! `CUBEKV_FUZZ_SECONDS=60` gives each target that long, with fresh seeds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

const WORDS: &str = "0 -1 255 65536 2147483648 9223372036854775807 99999999999999999999999999999999999999999 1e999 \
    ' \" ` ( ) [ ] { } , . ; : * % - + / \\ = null é \u{feff} \u{0} \r \n \t -- /* $1 ? 9999-12-31 0000-01-01 now";

fn mutate(bytes: &mut Vec<u8>, seeds: &[Vec<u8>], random: &mut Rng) {
    let mut range = |bytes: &[u8]| {
        let start = random.usize(..=bytes.len());
        start..bytes.len().min(start + random.usize(..4).pow(3))
    };
    // Whole words move more often than parts of them.
    let word = |bytes: &[u8], within: std::ops::Range<usize>| {
        let inner = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        let before = bytes[..within.start].iter().rev().take_while(inner).count();
        within.start - before..within.end + bytes[within.end..].iter().take_while(inner).count()
    };
    let (here, other) = (range(bytes), &seeds[range(&vec![0; seeds.len() - 1]).start]);
    let there = word(other, range(other));
    let special = random.choice(Vec::from_iter(WORDS.split(' '))).unwrap().as_bytes().to_vec();
    let (place, new) = match random.u8(..8) {
        0 => (here, Vec::new()),
        1 => (here.start..here.start, special),
        2 => (word(bytes, here), special),
        3 => (here.start..here.start, other[there].to_vec()),
        4 | 5 => (word(bytes, here), other[there].to_vec()),
        _ => {
            let (any, byte) = (random.u8(..), bytes.get(here.start).copied().unwrap_or(0));
            let new = [byte ^ 1 << (any % 8), byte.wrapping_add(1), any, 0, 250 + any % 6];
            (here.start..bytes.len().min(here.start + 1), vec![new[random.usize(..new.len())]])
        }
    };
    bytes.splice(place, new);
}

/// `accepts` says whether an input was valid. Some must be and some not, or the target is out of reach.
pub fn fuzz(seeds: &[impl AsRef<[u8]>], rounds: usize, mut accepts: impl FnMut(&[u8]) -> bool) {
    let seeds = Vec::from_iter(seeds.iter().map(|seed| seed.as_ref().to_vec()));
    let time =
        std::env::var("CUBEKV_FUZZ_SECONDS").ok().map(|text| Duration::from_secs(text.parse().unwrap()));
    let (mut random, began) = (if time.is_some() { Rng::new() } else { Rng::with_seed(9) }, Instant::now());
    let (mut found, mut outcomes) = (seeds.clone(), [0; 2]);
    seeds.iter().for_each(|seed| assert!(accepts(seed), "the seed {} is refused", seed.escape_ascii()));
    for _ in (0..).take_while(|&round| time.map_or(round < rounds, |time| began.elapsed() < time)) {
        let from = if random.bool() { &seeds } else { &found };
        let mut input = from[random.usize(..from.len())].clone();
        (0..random.usize(1..=2)).for_each(|_| mutate(&mut input, &seeds, &mut random));
        let outcome = catch_unwind(AssertUnwindSafe(|| accepts(&input)));
        let valid = outcome.unwrap_or_else(|_| panic!("it panicked on b\"{}\"", input.escape_ascii()));
        outcomes[usize::from(valid)] += 1;
        found.extend((valid && found.len() < 4096).then_some(input));
    }
    println!("{} inputs were refused and {} accepted", outcomes[0], outcomes[1]);
    assert!(!outcomes.contains(&0));
}
