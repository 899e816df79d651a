//! Order and round trips on seeded random values, and the bytes of docs/format.md.

use fastrand::Rng;

use super::*;
use crate::measure::{EMPTY, Lane, Leader, Sketch, StateKind, StateValue, Sums, histogram};
use crate::model::OwnedDatum;
use crate::model::{ColumnType, CuboidId, Datum, Encoding, Precision, Value, Values, order_of, to_array};

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn key_of(coder: Coder, code: &Code) -> Vec<u8> {
    KeyLayout::columns(&KeyLayout::new(CuboidId(1), [coder.width()]).key(Shard(0), code.0.iter().copied()))
        .to_vec()
}

/// `sorted` holds distinct values that the encoding can take.
fn assert_keeps_order_and_values(encoding: &str, kind: &ColumnType, sorted: &[Datum<'_>]) {
    let coder = Coder::new(encoding.parse().unwrap(), kind).unwrap();
    let coded = sorted.iter().map(|&datum| Some(coder.floor(datum)).filter(|(_, exact)| *exact).unwrap().0);
    let codes: Vec<Code> = [Code::null(coder.width().div_ceil(4))].into_iter().chain(coded).collect();
    let keys: Vec<Vec<u8>> = codes.iter().map(|code| key_of(coder, code)).collect();
    assert!(keys.iter().all(|key| key.len() == coder.width()), "{encoding}");
    assert!(keys.is_sorted_by(|a, b| a < b) && codes.is_sorted_by(|a, b| a < b), "{encoding}");

    let limbs: Vec<Vec<u32>> =
        (0..codes[0].0.len()).map(|at| codes.iter().map(|code| code.0[at]).collect()).collect();
    let decoded =
        coder.decode(kind, &limbs.iter().map(Vec::as_slice).collect::<Vec<_>>(), codes.len()).unwrap();
    assert_eq!(
        &decoded,
        &to_array(kind, [None].into_iter().chain(sorted.iter().copied().map(Some))).unwrap(),
        "{encoding}"
    );
}

fn numbers(random: &mut Rng, bytes: u32, step: i128) -> Vec<Datum<'static>> {
    let most = (1_i128 << (8 * bytes - 1)) - 1;
    let scattered = (0..500).map(|_| random.i128(-most..=most) / (1 << random.u32(..8 * bytes)));
    let mut numbers: Vec<_> =
        scattered.chain([-most, -1, 0, 1, most]).map(|number| Datum::Number(number * step)).collect();
    numbers.sort();
    numbers.dedup();
    numbers
}

fn texts(random: &mut Rng, most_bytes: usize) -> Vec<String> {
    let mut text = || {
        (0..random.usize(..=most_bytes))
            .map(|_| random.choice(['\0', ' ', 'a', 'b', 'é', '\u{10ffff}']).unwrap())
            .collect()
    };
    let mut texts: Vec<String> =
        (0..9000).map(|_| text()).filter(|text: &String| text.len() <= most_bytes).collect();
    texts.sort();
    texts.dedup();
    texts
}

#[test]
fn byte_order_is_value_order_in_every_encoding() {
    let mut random = Rng::with_seed(1);
    let seconds = ColumnType::Timestamp { unit: Precision::Second, zone: None };
    assert_keeps_order_and_values("boolean", &ColumnType::Boolean, &[Datum::Number(0), Datum::Number(1)]);
    assert_keeps_order_and_values("date", &ColumnType::Date, &numbers(&mut random, 3, 1));
    assert_keeps_order_and_values("date", &seconds, &numbers(&mut random, 3, 86_400));
    assert_keeps_order_and_values("time", &seconds, &numbers(&mut random, 8, 1));
    for bytes in 1..=8 {
        assert_keeps_order_and_values(
            &format!("integer({bytes})"),
            &ColumnType::Integer,
            &numbers(&mut random, bytes, 1),
        );
    }
    for bytes in [1, 2, 3, 4, 7, 8, 40, 254] {
        let texts = texts(&mut random, bytes);
        let sorted: Vec<_> = texts.iter().map(|text| Datum::Text(text)).collect();
        assert_keeps_order_and_values(&format!("fixed_length({bytes})"), &ColumnType::Text, &sorted);
    }
}

#[test]
fn dictionary_codes_keep_order_across_widths() {
    for values in [1, 255, 256, 65_535, 65_536] {
        let layout = KeyLayout::new(CuboidId(1), [dictionary::width(values)]);
        assert!((0..=values as u32).map(|code| layout.key(Shard(0), [code])).is_sorted_by(|a, b| a < b));
    }
    assert_eq!([0, 255, 256, 65_536, 1 << 24].map(dictionary::width), [1, 1, 2, 3, 4]);
}

#[test]
fn dictionary_blocks_round_trip() {
    let texts = texts(&mut Rng::with_seed(2), 30);
    let values: Values = texts.iter().map(|text| Datum::Text(text)).collect();
    let mut writer = dictionary::Writer::default();
    let full = Vec::from_iter(values.iter().filter_map(|datum| writer.push(datum)));
    let blocks = full.into_iter().chain(writer.finish());
    let mut blocks =
        Vec::from_iter(blocks.map(|(number, bytes)| (number, dictionary::decode(&bytes).unwrap())));
    let (number, directory) = blocks.pop().unwrap();
    assert_eq!(number, dictionary::DIRECTORY);
    assert!(directory.iter().eq(blocks.iter().map(|(_, block)| block.get(0))));
    assert!(values.iter().eq(blocks.iter().flat_map(|(_, block)| block.iter())));
}

#[test]
fn floats_keep_their_order() {
    let sorted = [f64::NEG_INFINITY, -1.5, -f64::MIN_POSITIVE, 0.0, 5e-324, 1.0, f64::INFINITY, f64::NAN];
    assert!(sorted.map(order_of).is_sorted_by(|a, b| a < b));
    assert_eq!([-0.0, -f64::NAN].map(order_of), [0.0, f64::NAN].map(order_of));
    assert_eq!(ColumnType::Double.value(Datum::Number(order_of(-1.5))), Value::Double(-1.5));
}

#[test]
fn what_does_not_fit_is_never_exact() {
    let seconds = ColumnType::Timestamp { unit: Precision::Second, zone: None };
    let exact = |encoding, kind, datum| Coder::new(encoding, kind).unwrap().floor(datum).1;
    assert!(!exact(Encoding::Integer(1), &ColumnType::Integer, Datum::Number(128)));
    assert!(!exact(Encoding::Integer(1), &ColumnType::Integer, Datum::Number(-128)));
    assert!(!exact(Encoding::Date, &seconds, Datum::Number(86_401)));
    assert!(!exact(Encoding::FixedLength(2), &ColumnType::Text, Datum::Text("aé")));
}

fn page_of(limbs: &[u32], lanes: &[Lane]) -> Vec<u8> {
    let (mut writer, mut bytes) = (PageWriter::default(), Vec::new());
    writer.limbs(limbs);
    lanes.iter().for_each(|lane| writer.states(lane, 0..limbs.len(), |_, _| {}));
    writer.finish(limbs.len(), &mut bytes);
    bytes
}

#[test]
fn pages_round_trip_at_every_width_and_length() {
    let mut random = Rng::with_seed(3);
    let states = StateColumn::layout([StateKind::Sum, StateKind::Max].into_iter());
    for (bits, cells) in (0..127).flat_map(|bits| [1, 2, 127, 128, 129, 300].map(|cells| (bits, cells))) {
        let mut number = |bits: u32| if random.u8(..9) == 0 { 0 } else { 1000 + random.i128(0..1 << bits) };
        let limbs: Vec<u32> = (0..cells).map(|_| number(bits % 33) as u32).collect();
        let run = if bits % 3 == 0 { 40 } else { 1 };
        let sums: Vec<i64> =
            (0..cells).flat_map(|_| vec![number(bits % 65) as i64; run]).take(cells).collect();
        let extremes: Vec<i128> =
            (0..cells).map(|_| number(bits)).map(|n| if n == 0 { EMPTY } else { -n }).collect();
        let lanes =
            [Lane::Sums(Sums::Narrow { values: sums.clone(), bound: 1 }), Lane::Greatest(extremes.clone())];
        let bytes = page_of(&limbs, &lanes);
        let page = Page::decode(&bytes, &limbs[cells - 1..], 2).unwrap();
        for row in 0..cells {
            assert_eq!(page.column(0).limb(row), limbs[row]);
            assert!(matches!(page.state(states[0], row), StateValue::Number(sum) if sum == sums[row].into()));
            assert!(
                matches!(page.state(states[1], row), StateValue::Number(extreme) if extreme == extremes[row])
            );
        }
        let start = random.usize(..cells);
        assert_eq!(page.column(0).limbs(&Rows::Run(start..cells), &mut Vec::new()), &limbs[start..]);
        assert!(Page::decode(&bytes[..bytes.len() - 1], &limbs[cells - 1..], 2).is_err());
    }
}

#[test]
fn code_sets_match_plain_sets() {
    let mut random = Rng::with_seed(4);
    // These codes lie round a carry between two limbs.
    let code = |n: u64| Code([((n + 0xffff_fff0) >> 32) as u32, (n + 0xffff_fff0) as u32].into());
    for _ in 0..300 {
        let mut set = || {
            CodeSet::union(
                (0..3)
                    .map(|_| CodeSet::between(Some(code(random.u64(..32))), Some(code(random.u64(..32)))))
                    .collect::<Vec<_>>(),
            )
        };
        let (a, b) = (set(), set());
        let (both, either, only) =
            (a.intersection(&b), CodeSet::union([a.clone(), b.clone()]), a.without(&b));
        for n in 0..33 {
            let (in_a, in_b) = (a.contains(&code(n).0), b.contains(&code(n).0));
            assert_eq!(
                [&both, &either, &only].map(|set| set.contains(&code(n).0)),
                [in_a && in_b, in_a || in_b, in_a && !in_b]
            );
            let mut raised = code(n);
            assert_eq!(
                a.advance(&mut raised.0).then_some(raised),
                (n + 1..33).map(code).find(|later| a.contains(&later.0))
            );
        }
    }
}

#[test]
fn the_bytes_are_as_documented() {
    let coded = |encoding: &str, kind, datum| {
        let coder = Coder::new(encoding.parse().unwrap(), kind).unwrap();
        hex(&key_of(coder, &coder.floor(datum).0))
    };
    assert_eq!(coded("boolean", &ColumnType::Boolean, Datum::Number(1)), "02");
    assert_eq!(coded("date", &ColumnType::Date, Datum::Number(19_844)), "804d84");
    assert_eq!(coded("integer(2)", &ColumnType::Integer, Datum::Number(-1)), "7fff");
    assert_eq!(coded("fixed_length(4)", &ColumnType::Text, Datum::Text("ab")), "6162000003");

    let layout = KeyLayout::new(CuboidId(5), [3, 1]);
    assert_eq!(hex(&layout.key(Shard(2), [0x80_4d84, 7])), "00000000000000050002804d8407");
    assert_eq!(hex(&layout.index_key(Shard(2))), "8100000000000000050002");
    assert_eq!(hex(&rowkey::dictionary_key(3, 1)), "800300000001");
    assert_eq!(Shard::of(Some(Datum::Text("")), 1000), Shard((0x2d06_8005_38d3_94c2_u64 % 1000) as u16));

    assert_eq!(
        hex(&page_of(&[1, 2, 4], &[Lane::ones(3), Lane::Sums(Sums::of(vec![10, -5, 0]))])),
        "0303010203000201090f340f05"
    );
    let runs: Vec<u32> = (0..100).map(|row| if row < 70 { 1 } else { 4 }).collect();
    assert_eq!(hex(&page_of(&runs, &[])), "64020102030502070cc50e");
    let block: Vec<u32> = (0..128).map(|row| u32::from(row % 4 == 1 || row == 4)).collect();
    assert_eq!(hex(&page_of(&block, &[])), "800101000102000000ffffffff0000000000000000");
}

#[test]
fn sketches_are_as_documented() {
    let written = |sketch: Sketch, kind| hex(&sketch::write(&sketch, kind));
    assert_eq!(written(Sketch::Empty, StateKind::Ids), "0601020000000000");
    assert_eq!(written(Sketch::Listed(vec![9, 7, 9]), StateKind::Ids), "06010200040000060201010e0208");
    assert_eq!(
        written(Sketch::One(histogram::bucket(1.0) as u64), StateKind::Histogram),
        "060102000200000a010200fc00ff03000002"
    );
    let page = KeyLayout::new(CuboidId(5), [3, 1]).key(Shard(2), [0x80_4d84, 7]);
    assert_eq!(hex(&rowkey::sketch_key(&page, 3, 16)), "8300000000000000050002804d840700030010");
}

#[test]
fn chunks_give_back_their_sketches() {
    let mut random = Rng::with_seed(6);
    let kinds = [StateKind::Ids, StateKind::Registers(10), StateKind::Histogram, StateKind::Leaders(1)];
    for (kind, variant) in kinds.into_iter().flat_map(|kind| (0..3).map(move |variant| (kind, variant))) {
        let one = |random: &mut Rng| match kind {
            StateKind::Ids => Sketch::One(random.u64(..1 << 32)),
            StateKind::Histogram => Sketch::One(histogram::bucket(random.f64() * 2e3 - 1e3) as u64),
            StateKind::Leaders(_) => {
                let item = match (random.i128(-90..90), variant) {
                    (0, _) => None,
                    (number, 0) => Some(OwnedDatum::Text(number.to_string().into())),
                    (number, _) => Some(OwnedDatum::Number(number)),
                };
                let weight = if variant == 1 { random.f64() } else { random.u32(..).into() };
                Sketch::Leaders(vec![Leader { item, weight, credit: weight }])
            }
            _ => Sketch::One(random.u64(..)),
        };
        let (mut writer, mut sketches, mut read) = (sketch::ChunkWriter::new(kind), Vec::new(), Vec::new());
        for rows in [3, 0, 2, 700, 9, 0, 300, 40] {
            let mut own = Sketch::Empty;
            (0..rows).for_each(|_| own.merge(kind, &one(&mut random)));
            writer.push(&own);
            own.settle(kind);
            sketches.push(own);
        }
        let (chunk, rows) = (writer.finish(), [0, 1, 3, 6, 7]);
        sketch::read(&chunk, kind, rows.into_iter(), &mut read).unwrap();
        let shown = |own: &Sketch| match own {
            Sketch::Registers(_) => own.count(kind).to_string(),
            Sketch::Bitmap(bitmap) => format!("{:?}", Vec::from_iter(&**bitmap)),
            _ => format!("{own:?}"),
        };
        assert_eq!(Vec::from_iter(read.iter().map(shown)), rows.map(|row| shown(&sketches[row])));
        assert!(sketch::read(&chunk, kind, 8..9, &mut read).is_err());
    }
}

#[test]
fn ranks_give_back_their_numbers() {
    let mut random = Rng::with_seed(5);
    for (count, widest) in [(1, 9), (128, 1), (129, 2), (1000, 300), (300, 1 << 23)] {
        let steps = (0..count)
            .scan(0, |number, _| Some(*number + random.u32(1..=widest)).inspect(|&next| *number = next));
        let (numbers, mut ranks, mut codes) =
            (Vec::from_iter(steps), Ranks::default(), Vec::from_iter(0..=count));
        numbers.iter().for_each(|&number| ranks.push(number));
        ranks.recode(&mut codes);
        assert_eq!((codes[0], &codes[1..]), (0, &numbers[..]));
    }
}

#[test]
fn a_value_set_numbers_near_and_far_integers_alike() {
    let (mut random, mut set, mut order) = (Rng::with_seed(4), ValueSet::default(), Vec::new());
    for _ in 0..5000 {
        let number =
            [random.i128(-300..300), random.i128(0..90_000), i128::MIN + 7, i128::MAX][random.usize(..4)];
        order.extend((!order.contains(&number)).then_some(number));
        let expected = order.iter().position(|&own| own == number).map(|at| at as u32 + 1);
        assert_eq!(
            (Some(set.insert(Datum::Number(number))), set.find(Datum::Number(number))),
            (expected, expected)
        );
    }
}
