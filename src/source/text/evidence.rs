//! What a column's values say about its type and spelling, and the decision that follows.

use std::path::Path;

use chrono::Timelike;
use serde::{Deserialize, Serialize};

use super::fields::{Fields, Quoting};
use super::number::{self, Number, plain_integer};
use super::time::{self, Order};
use super::{Parser, TextOptions};
use crate::model::{ColumnType, Precision};
use crate::source::{Doubt, Weight};

const MARKS: [u8; 2] = [b'.', b','];
/// What programs and people write where a value is missing, in lower case.
const TOKENS: [&str; 17] = [
    "na", "n/a", "#n/a", "<na>", "n.a.", "nan", "nat", "null", "(null)", "none", "nil", "\\n", "-", "--",
    "–", "?", ".",
];

/// Something that a value can show.
#[derive(Clone, Copy)]
enum Clue {
    /// A kind of value. Each value is of one.
    Text,
    Empty,
    Token,
    Boolean,
    Number,
    Moment,
    Exponent,
    /// A whole number past 64 bits.
    Huge,
    PointOnly,
    CommaOnly,
    EitherMark,
    DayFirstOnly,
    MonthFirstOnly,
    EitherOrder,
    ShortYear,
    Zoned,
    Zoneless,
    Nanoseconds,
}

const CLUES: usize = Clue::Nanoseconds as usize + 1;

/// A value and its place. A partition folder's line is zero.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Sighting {
    file: String,
    line: u64,
    value: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The earliest value that showed each clue.
    first: [Option<Sighting>; CLUES],
    /// Under each decimal mark, the most digits before it and after it.
    digits: [(u32, u32); 2],
}

impl Evidence {
    pub fn is_empty(&self) -> bool {
        self.first.iter().all(Option::is_none)
    }

    /// Whether a value would be another number under the other decimal mark.
    pub fn has_either_mark(&self) -> bool {
        self.has(Clue::EitherMark)
    }

    fn has(&self, clue: Clue) -> bool {
        self.first[clue as usize].is_some()
    }

    pub fn see(&mut self, fields: &Fields, column: usize, file: &Path, options: &TextOptions) {
        let mut block = Self::default();
        for (&span, &line) in fields.columns[column].iter().zip(&fields.lines) {
            if let Some(text) = fields.get(span, options) {
                block.weigh(text, span.quoting, (file, line), options);
            }
        }
        self.merge(block);
    }

    pub fn see_partition(&mut self, value: Option<&str>, file: &Path, options: &TextOptions) {
        value.into_iter().for_each(|value| self.weigh(value, Quoting::Bare, (file, 0), options));
    }

    pub fn merge(&mut self, other: Self) {
        for (ours, theirs) in self.first.iter_mut().zip(other.first) {
            *ours = ours.take().into_iter().chain(theirs).min();
        }
        self.digits = [0, 1].map(|mark| {
            (self.digits[mark].0.max(other.digits[mark].0), self.digits[mark].1.max(other.digits[mark].1))
        });
    }

    #[inline]
    fn weigh(&mut self, text: &str, quoting: Quoting, (file, line): (&Path, u64), options: &TextOptions) {
        // More words add nothing to a column that is known to be text.
        if self.has(Clue::Text)
            && matches!(text.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', .., b'A'..=b'Z' | b'a'..=b'z'])
            && options.date_format.is_none()
        {
            return;
        }
        let Self { first, digits } = self;
        let mut note = |clue: Clue, shown: bool| {
            if shown && first[clue as usize].is_none() {
                first[clue as usize] = Some(Sighting {
                    file: file.display().to_string(),
                    line,
                    value: text.chars().take(80).collect(),
                });
            }
        };
        let mut widen = |mark: usize, whole: u32, scale: u32| {
            digits[mark] = (digits[mark].0.max(whole), digits[mark].1.max(scale))
        };
        let may_be_number = quoting != Quoting::Text;
        if may_be_number && plain_integer(text).is_some() {
            (0..2).for_each(|mark| widen(mark, text.len() as u32, 0));
            return note(Clue::Number, true);
        }
        let text = text.trim();
        let readings =
            MARKS.map(|mark| number::read(text, mark).filter(|number| may_be_number && !number.like_a_code));
        if let Some(number) = readings[0].or(readings[1]) {
            for (mark, reading) in readings.iter().enumerate() {
                reading.map(|reading| reading.size()).inspect(|&(whole, scale)| widen(mark, whole, scale));
            }
            note(Clue::Number, true);
            note(Clue::Exponent, number.exponent.is_some());
            note(Clue::Huge, is_huge(&number));
            note(Clue::PointOnly, readings[1].is_none());
            note(Clue::CommaOnly, readings[0].is_none());
            note(Clue::EitherMark, number.marked && readings.iter().all(Option::is_some));
        } else if let Some(moment) = time::read(text, options.date_format.as_deref()) {
            let [day_first, month_first] = moment.dates;
            note(Clue::Moment, true);
            note(Clue::DayFirstOnly, month_first.is_none());
            note(Clue::MonthFirstOnly, day_first.is_none());
            note(Clue::EitherOrder, day_first.zip(month_first).is_some_and(|(a, b)| a != b));
            note(Clue::ShortYear, moment.short_year);
            note(Clue::Zoned, moment.offset.is_some());
            note(Clue::Zoneless, moment.offset.is_none() && moment.time.is_some());
            note(Clue::Nanoseconds, moment.time.is_some_and(|time| time.nanosecond() % 1000 != 0));
        } else {
            let is = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
            let clue = match () {
                () if text.is_empty() => Clue::Empty,
                () if may_be_number && is(&["true", "false"]) => Clue::Boolean,
                () if is(&TOKENS) => Clue::Token,
                () => Clue::Text,
            };
            note(clue, true);
        }
    }

    /// How to read the column, and what to tell a user who relies on it.
    pub fn decide(
        &self,
        column: &str,
        declared: Option<ColumnType>,
        options: &TextOptions,
        semicolons: bool,
    ) -> (Parser, Option<Doubt>) {
        let seen = |clue: Clue| {
            self.first[clue as usize].as_ref().map(|Sighting { file, line, value }| match line {
                0 => format!("`{value}` ({file})"),
                _ => format!("`{value}` ({file}, line {line})"),
            })
        };
        let as_text = format!("or keep it as text with types = {{ {column} = \"string\" }}");
        let comma = options
            .decimal
            .map_or(self.has(Clue::CommaOnly) && !self.has(Clue::PointOnly), |mark| mark == b',');
        let formatted_order = options.date_format.as_ref().and_then(|format| {
            Some(if format.find("%d")? < format.find("%m")? { Order::DayFirst } else { Order::MonthFirst })
                .filter(|_| !format.starts_with("%Y"))
        });
        let order =
            formatted_order.or(match (self.has(Clue::DayFirstOnly), self.has(Clue::MonthFirstOnly)) {
                (true, false) => Some(Order::DayFirst),
                (false, true) => Some(Order::MonthFirst),
                _ => None,
            });
        let families: Vec<Clue> =
            [Clue::Number, Clue::Moment, Clue::Boolean].into_iter().filter(|&clue| self.has(clue)).collect();
        let inferred = declared.is_none();
        let kind = declared.unwrap_or_else(|| match families[..] {
            _ if self.has(Clue::Text) => ColumnType::Text,
            [Clue::Number] => self.number_type(comma),
            [Clue::Moment] => self.moment_type(),
            [Clue::Boolean] => ColumnType::Boolean,
            _ => ColumnType::Text,
        });

        let both = |a: Clue, b: Clue| Some(format!("both {} and {}", seen(a)?, seen(b)?));
        let mut fatal = seen(Clue::Token).filter(|_| inferred && kind != ColumnType::Text).map(|token| {
            let word = self.first[Clue::Token as usize].as_ref().map_or("", |token| token.value.trim());
            format!("holds {token} among values of type {kind}; if it means no value, give the table nulls = [{word:?}], {as_text}")
        });
        if kind.exact_scale().is_some() || kind.is_float() {
            let unsettled = !self.has(Clue::PointOnly) && !self.has(Clue::CommaOnly);
            let has_comma = self.first[Clue::EitherMark as usize]
                .as_ref()
                .is_some_and(|either| either.value.contains(','));
            let either = seen(Clue::EitherMark).filter(|_| unsettled && (semicolons || has_comma));
            let unclear =
                both(Clue::PointOnly, Clue::CommaOnly).or(either).filter(|_| options.decimal.is_none());
            fatal = fatal.or(unclear.map(|values| {
                format!("holds {values}, so its decimal mark is unclear; give the table decimal = \".\" or decimal = \",\", {as_text}")
            }));
        } else if matches!(kind, ColumnType::Date | ColumnType::Timestamp { .. }) {
            let unordered = both(Clue::DayFirstOnly, Clue::MonthFirstOnly)
                .or(seen(Clue::EitherOrder))
                .filter(|_| order.is_none());
            let unclear = seen(Clue::ShortYear).or(unordered).map(|values| {
                format!("holds {values}, so its day, month and year are unclear; give the table a date_format, such as \"%d/%m/%Y\" or \"%m/%d/%y\", {as_text}")
            });
            let mixed = both(Clue::Zoned, Clue::Zoneless).filter(|_| inferred).map(|values| {
                format!("holds {values}, with and without an offset; to read the latter as UTC, give the table types = {{ {column} = \"timestamptz\" }}")
            });
            fatal = fatal.or(unclear).or(mixed);
        }
        let quoted =
            self.first[Clue::Text as usize].as_ref().and_then(|text| number::read(&text.value, b'.'));
        let how = if quoted.is_some_and(|number| !number.like_a_code) { "the quotes round " } else { "" };
        let stray = [Clue::Text, Clue::Boolean, Clue::Moment, Clue::Huge].into_iter().find_map(seen);
        let mild = stray.filter(|_| inferred && kind == ColumnType::Text).map(|stray| {
            format!("is read as text because of {how}{stray}; mend that value, list it in `nulls`, give the column's type under `types`, {as_text}")
        });
        let mixed = self.has(Clue::Number) || self.has(Clue::Moment);
        let doubt =
            |weight| move |message: String| Doubt { message: format!("column `{column}` {message}"), weight };
        let parser =
            Parser { kind, mark: MARKS[usize::from(comma)], order, date_format: options.date_format.clone() };
        (
            parser,
            fatal.map(doubt(Weight::Fatal)).or(mild.map(doubt(if mixed {
                Weight::Mixed
            } else {
                Weight::Note
            }))),
        )
    }

    fn number_type(&self, comma: bool) -> ColumnType {
        let (whole, scale) = self.digits[usize::from(comma)];
        let fits = whole + scale <= ColumnType::MAX_DIGITS.into();
        match scale {
            0 if !self.has(Clue::Huge) && whole <= 19 => ColumnType::Integer,
            _ if fits => ColumnType::Decimal { precision: (whole + scale).max(18) as u8, scale: scale as i8 },
            0 if !self.has(Clue::Exponent) => ColumnType::Text,
            _ => ColumnType::Double,
        }
    }

    fn moment_type(&self) -> ColumnType {
        if !self.has(Clue::Zoned) && !self.has(Clue::Zoneless) {
            return ColumnType::Date;
        }
        let unit = if self.has(Clue::Nanoseconds) { Precision::Nanosecond } else { Precision::Microsecond };
        ColumnType::Timestamp { unit, zone: self.has(Clue::Zoned).then(|| "+00:00".to_owned()) }
    }
}

fn is_huge(number: &Number) -> bool {
    number.size().1 == 0 && number.at_scale(0).is_none_or(|digits| i64::try_from(digits).is_err())
}
