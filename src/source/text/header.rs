//! Finds a delimited file's separator and header, from its first lines.

use super::TextOptions;
use super::delimited::{Dialect, Records};
use crate::model::name;

const DELIMITERS: [u8; 5] = [b',', b';', b'\t', b'|', 1];
/// The header is looked for among this many records.
const SAMPLED: usize = 64;

#[derive(Debug)]
pub struct Header {
    pub dialect: Dialect,
    /// `None` if the file is empty.
    pub names: Option<Vec<String>>,
    /// The lines up to the first row.
    pub lines: u64,
}

struct Row {
    values: Vec<String>,
    /// The number of the line after it.
    next_line: u64,
}

impl Row {
    /// Its width without the empty fields at its end.
    fn reach(&self) -> usize {
        self.values.iter().rposition(|value| !value.trim().is_empty()).map_or(0, |last| last + 1)
    }
}

pub fn find(sample: &str, hive: bool, options: &TextOptions) -> Header {
    let terminator = if sample.contains('\r') && !sample.trim_end().contains('\n') { b'\r' } else { b'\n' };
    let announced = sample.strip_prefix("sep=").and_then(|rest| rest.bytes().next()).filter(u8::is_ascii);
    let given = options.delimiter.or(announced).or(hive.then_some(1));
    let candidates = given.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    // All those that the sample lacks would do alike, so the first stands for them.
    let lacked = candidates.iter().find(|&&delimiter| !sample.contains(char::from(delimiter)));
    let tried = candidates
        .iter()
        .filter(|&delimiter| Some(delimiter) == lacked || sample.contains(char::from(*delimiter)));
    let headers = tried.rev().map(|&delimiter| {
        let dialect = Dialect { delimiter, terminator, hive, padded: false };
        if options.columns.is_empty() {
            headed(sample, dialect, announced.is_some(), options)
        } else {
            headless(sample, dialect, options)
        }
    });
    headers.max_by_key(|&(score, _)| score).expect("there is a candidate").1
}

fn rows(sample: &str, dialect: Dialect) -> Vec<Row> {
    let (mut records, mut rows) = (Records::new(sample, dialect, 1), Vec::new());
    while rows.len() < SAMPLED && records.next_record().is_ok_and(|line| line.is_some()) {
        let values = records.spans.iter().map(|&span| records.value(span).to_owned()).collect();
        rows.push(Row { values, next_line: records.line });
    }
    rows
}

/// How well a delimiter explains the file: by expected names found, then by rows of equal width.
type Score = (usize, usize);

fn headless(sample: &str, dialect: Dialect, options: &TextOptions) -> (Score, Header) {
    let width = options.columns.len();
    let fitting =
        rows(sample, dialect).iter().filter(|row| row.values.len() >= width && row.reach() <= width).count();
    ((0, fitting), Header { dialect, names: Some(options.columns.clone()), lines: 0 })
}

fn headed(sample: &str, dialect: Dialect, announced: bool, options: &TextOptions) -> (Score, Header) {
    let (tight, padded) = (rows(sample, dialect), Dialect { padded: dialect.delimiter != b' ', ..dialect });
    let all = rows(sample, padded);
    let filled: Vec<&Row> = all.iter().skip(announced.into()).filter(|row| row.reach() > 0).collect();
    let mut reaches: Vec<usize> = filled.iter().map(|row| row.reach()).collect();
    reaches.sort_unstable();
    let Some(&usual) = reaches.get(reaches.len() / 2) else {
        return ((0, 0), Header { dialect, names: None, lines: 0 });
    };
    let hits = |row: &Row| {
        options.expected.iter().filter(|name| row.values.iter().any(|value| name::same(value, name))).count()
    };
    // A title or a note above the header reaches fewer columns than the rows below do.
    let first_wide = filled.iter().position(|row| row.reach() >= usual).unwrap_or(0);
    let best = (0..filled.len()).rev().max_by_key(|&at| (hits(filled[at]), at == first_wide)).unwrap_or(0);
    let header = filled[best];
    let alike = filled[best..].iter().filter(|row| {
        header.reach() > 1 && row.values.len() >= header.reach() && row.reach() <= header.values.len()
    });
    // Spaces after every separator of the header show that those in the rows are padding too.
    let spaced =
        |row: &Row| row.reach() > 1 && row.values[1..row.reach()].iter().all(|value| value.starts_with(' '));
    let is_padded = tight.iter().find(|row| row.next_line == header.next_line).is_none_or(spaced);
    let named = |(at, value): (usize, &String)| {
        if value.trim().is_empty() { format!("column{at}") } else { value.trim().to_owned() }
    };
    let names = header.values[..header.reach()].iter().enumerate().map(named).collect();
    let found = Header {
        dialect: if is_padded { padded } else { dialect },
        names: Some(names),
        lines: header.next_line - 1,
    };
    ((hits(header), alike.count()), found)
}
