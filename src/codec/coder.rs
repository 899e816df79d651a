//! The encodings that need no dictionary: a value to its code and back.

use datafusion::arrow::array::ArrayRef;

use super::Code;
use crate::error::{Error, Result};
use crate::model::{ColumnType, Datum, Encoding, Precision, to_array};

#[derive(Clone, Copy, Debug)]
pub enum Coder {
    /// `value / step + bias`, in `bytes` bytes.
    Number { step: i128, bias: i128, bytes: usize },
    /// The text, padded with zeros to `most` bytes, then its length plus one.
    Text { most: usize },
}

impl Coder {
    /// `None` for the dictionary encoding.
    pub fn new(encoding: Encoding, kind: &ColumnType) -> Option<Self> {
        let signed = |bytes: usize, step| Self::Number { step, bias: 1 << (8 * bytes - 1), bytes };
        Some(match (encoding, kind) {
            (Encoding::Dict, _) => return None,
            (Encoding::Boolean, _) => Self::Number { step: 1, bias: 1, bytes: 1 },
            (Encoding::Date, ColumnType::Timestamp { unit, .. }) => {
                signed(3, Precision::NANOS_PER_DAY / unit.nanos())
            }
            (Encoding::Date, _) => signed(3, 1),
            (Encoding::Time, _) => signed(8, 1),
            (Encoding::Integer(bytes), _) => signed(bytes.into(), 1),
            (Encoding::FixedLength(most), _) => Self::Text { most: most.into() },
        })
    }

    /// The bytes that a code takes in a rowkey.
    pub fn width(self) -> usize {
        match self {
            Self::Number { bytes, .. } => bytes,
            Self::Text { most } => most + 1,
        }
    }

    pub fn null(self) -> Code {
        Code::null(self.width().div_ceil(4))
    }

    /// The greatest code whose value is not above `datum`, NULL's if there is none, and whether
    /// its value is `datum`.
    #[inline]
    pub fn floor(self, datum: Datum<'_>) -> (Code, bool) {
        match (self, datum) {
            (Self::Number { step, bias, bytes }, Datum::Number(number)) => {
                let (steps, whole) =
                    if step == 1 { (number, true) } else { (number.div_euclid(step), number % step == 0) };
                let wanted = steps.saturating_add(bias);
                let code = wanted.clamp(0, (1 << (8 * bytes)) - 1);
                let limbs = match bytes {
                    ..=4 => Code::of(code as u32),
                    _ => Code([(code >> 32) as u32, code as u32].into()),
                };
                (limbs, whole && code == wanted && code != 0)
            }
            (Self::Text { most }, Datum::Text(text)) => {
                let (kept, mut bytes) = (text.len().min(most), [0; 260]);
                let (start, end) = (self.padding(), self.padding() + self.width());
                bytes[start..][..kept].copy_from_slice(&text.as_bytes()[..kept]);
                bytes[end - 1] = kept as u8 + 1;
                let limbs = bytes[..end].as_chunks().0.iter().map(|&limb| u32::from_be_bytes(limb));
                (Code(limbs.collect()), kept == text.len())
            }
            _ => unreachable!("an encoding suits its dimension's type"),
        }
    }

    /// The zero bytes in front of a code that fill its first limb.
    fn padding(self) -> usize {
        self.width().next_multiple_of(4) - self.width()
    }

    /// The values of `len` codes, given as one column per limb.
    pub fn decode(self, kind: &ColumnType, limbs: &[&[u32]], len: usize) -> Result<ArrayRef> {
        if let Self::Number { step, bias, .. } = self {
            let code = |row: usize| limbs.iter().fold(0, |high, limb| high << 32 | i128::from(limb[row]));
            let value = |code: i128| (code != 0).then(|| Datum::Number((code - bias) * step));
            return to_array(kind, (0..len).map(code).map(value));
        }
        let bytes: Vec<u8> =
            (0..len).flat_map(|row| limbs.iter().flat_map(move |limb| limb[row].to_be_bytes())).collect();
        let texts = bytes.chunks(limbs.len() * 4).map(|code| {
            let Some(len) = usize::from(code[code.len() - 1]).checked_sub(1) else { return Ok(None) };
            let text = code[self.padding()..].get(..len).and_then(|text| std::str::from_utf8(text).ok());
            text.map(|text| Some(Datum::Text(text))).ok_or_else(|| Error::damaged("a rowkey"))
        });
        to_array(kind, texts.collect::<Result<Vec<_>>>()?.into_iter())
    }
}
