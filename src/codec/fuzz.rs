//! Whatever their bytes, pages, dictionaries and sketches are read or refused, and never panic.

#[path = "../../tests/suite/mutation.rs"]
mod mutation;

use self::mutation::fuzz;
use super::{Page, PageWriter, Rows, StateColumn, dictionary, sketch};
use crate::measure::{EMPTY, Lane, Leader, Moments, Sketch, StateKind, Sums, histogram};
use crate::model::{Datum, OwnedDatum, Values};

#[test]
fn pages() {
    let kinds = [StateKind::Sum, StateKind::Max, StateKind::FloatSum, StateKind::MinText, StateKind::Moments];
    let states = StateColumn::layout(kinds.into_iter());
    let page = |cells: usize| {
        let (mut writer, mut bytes, rows) = (PageWriter::default(), Vec::new(), 0..cells as i64);
        writer.limbs(&Vec::from_iter(rows.clone().map(|row| row as u32 / 50)));
        writer.limbs(&Vec::from_iter(rows.clone().map(|row| row as u32 % 50 * 1000)));
        let lanes = [
            Lane::Sums(Sums::of(rows.clone().map(|row| row * row - 7).collect())),
            Lane::Greatest(
                rows.clone().map(|row| if row == 1 { EMPTY } else { i128::from(row) << 70 }).collect(),
            ),
            Lane::FloatSums(vec![0.5; cells]),
            Lane::Texts { least: true, values: rows.map(|row| (row < 2).then(|| "é".into())).collect() },
            Lane::Moments(vec![Moments::of(2.0); cells]),
        ];
        lanes.iter().for_each(|lane| writer.states(lane, 0..cells, |_, _| {}));
        writer.finish(cells, &mut bytes);
        bytes
    };
    fuzz(&[1, 3, 130].map(page), 30_000, |bytes| {
        let Ok(page) = Page::decode(bytes, &[0, 0], states[4].end()) else { return false };
        let (last, mut buffer) = ([page.cells() as u32 - 1], Vec::new());
        page.find(&Vec::from_iter(page.last_key()));
        for rows in [Rows::Run(0..page.cells()), Rows::Listed(&last)] {
            assert_eq!(page.column(1).limbs(&rows, &mut buffer).len(), rows.len());
            states.iter().for_each(|&state| drop(page.lane(state, &rows, &mut buffer)));
        }
        true
    });
}

#[test]
fn dictionaries() {
    let texts = Values::from_iter(["", "a", "é"].map(Datum::Text));
    let numbers = Values::from_iter((0..140).map(|number| Datum::Number(number * number - 9)));
    fuzz(&[texts, numbers].each_ref().map(dictionary::encode), 30_000, |bytes| {
        dictionary::decode(bytes).is_ok()
    });
}

#[test]
fn sketches() {
    let leader = |item| Leader { item, weight: 2.5, credit: 1.0 };
    let many = |count: u64| Sketch::Listed((0..count).map(|item| item * 999).collect());
    let leaders = [None, Some(OwnedDatum::Text("a".into()))].map(leader);
    for (kind, samples) in [
        (StateKind::Ids, [many(3), many(200)]),
        (StateKind::Registers(10), [many(3), many(2000)]),
        (
            StateKind::Histogram,
            [Sketch::Empty, Sketch::Histogram(vec![(0, 1), (histogram::at_index(9), 70)])],
        ),
        (StateKind::Leaders(2), [Sketch::Empty, Sketch::Leaders(leaders.into())]),
    ] {
        fuzz(&samples.each_ref().map(|own| sketch::write(own, kind)), 10_000, |bytes| {
            let (mut read, mut all) = (Vec::new(), samples[1].clone());
            let valid = sketch::read(bytes, kind, 0..1, &mut read).is_ok();
            read.iter().for_each(|more| all.merge(kind, more));
            all.settle(kind);
            valid
        });
    }
}

#[test]
fn what_fuzzing_found() {
    // Texts that end past their column, and four thousand million constant values.
    for bytes in
        [&b"\x03\x02\x01\x00\x06\x02\x03\x90\x01a\x00\xc3\xa9"[..], b"\xfc\xff\xff\xff\xff\x01\x00\x00"]
    {
        assert!(dictionary::decode(bytes).is_err());
    }
    // A text that claims an exabyte.
    assert_eq!(super::record::read_trusted::<String>(b"\xfd\0\0\0\0\0\0\0\x10"), None);
}
