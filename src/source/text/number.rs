//! Numbers as people write them, with either decimal mark and with grouped thousands.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Number {
    /// All its digits, with its sign; `None` past 38 of them.
    pub digits: Option<i128>,
    /// How many come before the mark, and how many after.
    pub whole: u32,
    pub scale: u32,
    pub exponent: Option<i32>,
    /// Whether it has a `.` or a `,`, and so depends on which is the mark.
    pub marked: bool,
    /// Whether it looks more like a code: `00501`, `+41441234567`, `114 55`, `12E3`, `192.168.100.200`.
    pub like_a_code: bool,
}

/// An optional minus and up to 18 digits, without a leading zero: most numbers in most files.
#[inline]
pub fn plain_integer(text: &str) -> Option<i64> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    if !matches!(digits, [b'1'..=b'9', ..] | [b'0']) || digits.len() > 18 {
        return None;
    }
    let magnitude = digits
        .iter()
        .try_fold(0, |high, byte| byte.is_ascii_digit().then(|| high * 10 + i64::from(byte - b'0')))?;
    Some(if digits.len() < text.len() { -magnitude } else { magnitude })
}

/// Reads `text`, in which `mark` is the decimal mark.
#[inline]
pub fn read(text: &str, mark: u8) -> Option<Number> {
    match plain_decimal(text.as_bytes()) {
        Some((number, own)) if own == mark => Some(number),
        // Under the other mark, its separator would have to group thousands.
        Some((number, _)) if number.scale != 3 => None,
        _ => read_any(text, mark),
    }
}

/// An optional minus, up to 18 digits without a leading zero, and one `.` or `,` among them.
#[inline]
fn plain_decimal(text: &[u8]) -> Option<(Number, u8)> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.iter().position(|byte| !byte.is_ascii_digit())?);
    let ([b'1'..=b'9', ..] | [b'0'], &[mark @ (b'.' | b','), ref fraction @ ..], ..=19) =
        (whole, rest, unsigned.len())
    else {
        return None;
    };
    let magnitude = whole
        .iter()
        .chain(fraction)
        .try_fold(0, |high, byte| byte.is_ascii_digit().then(|| high * 10 + i64::from(byte - b'0')))?;
    let digits = Some(if unsigned.len() < text.len() { -magnitude } else { magnitude }.into());
    Some((
        Number {
            digits,
            whole: whole.len() as u32,
            scale: fraction.len() as u32,
            marked: true,
            ..Number::default()
        },
        mark,
    ))
}

fn read_any(text: &str, mark: u8) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
    let (mut number, mut magnitude) = (Number::default(), 0_i128);
    // The digits since the last separator, and the separators before the mark.
    let (mut run, mut groups, mut spaced, mut fraction, mut significant) = (0, 0, false, false, 0);
    for (at, character) in unsigned.char_indices() {
        match character {
            '0'..='9' => {
                significant += u32::from(significant > 0 || character != '0');
                magnitude = magnitude.wrapping_mul(10).wrapping_add((character as u8 - b'0').into());
                if fraction { number.scale += 1 } else { (number.whole, run) = (number.whole + 1, run + 1) }
            }
            _ if character == char::from(mark) && !fraction => (fraction, number.marked) = (true, true),
            '.' | ',' | '\'' | '’' | ' ' | '\u{a0}' | '\u{202f}' if !fraction => {
                if unsigned.starts_with('0') || !(run == 3 || groups == 0 && (1..3).contains(&run)) {
                    return None;
                }
                number.marked |= matches!(character, '.' | ',');
                (run, groups, spaced) = (0, groups + 1, character == ' ');
            }
            'e' | 'E' if groups == 0 => {
                number.exponent = Some(unsigned[at + 1..].parse::<i16>().ok()?.into());
                break;
            }
            _ => return None,
        }
    }
    if number.whole + number.scale == 0 || groups > 0 && run != 3 {
        return None;
    }
    let negative = unsigned.len() < text.len() && !text.starts_with('+');
    number.digits = (significant <= 38).then(|| if negative { -magnitude } else { magnitude });
    number.like_a_code = number.whole > 1 && unsigned.starts_with('0')
        || !fraction
            && (spaced
                || text.contains('E') && !text.contains(['+', '-'])
                || groups == 3 && mark == b','
                || text.starts_with('+') && number.whole >= 8);
    Some(number)
}

impl Number {
    /// The digits before the mark and after it, once its exponent is applied.
    #[inline]
    pub fn size(&self) -> (u32, u32) {
        let exponent = self.exponent.unwrap_or(0);
        (self.whole.saturating_add_signed(exponent), self.scale.saturating_add_signed(-exponent))
    }

    /// Its digits at `scale`, if none is lost.
    #[inline]
    pub fn at_scale(&self, scale: i8) -> Option<i128> {
        let (digits, shift) =
            (self.digits?, i64::from(scale) + i64::from(self.exponent.unwrap_or(0)) - i64::from(self.scale));
        if shift == 0 || digits == 0 {
            return Some(digits);
        }
        let power = 10_i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
        if shift > 0 { digits.checked_mul(power) } else { (digits % power == 0).then(|| digits / power) }
    }
}

/// Reads a float, which may also be `NaN` or `inf`.
pub fn float(text: &str, mark: u8) -> Option<f64> {
    if let (b'.', Ok(float)) = (mark, text.parse()) {
        return Some(float);
    }
    if read(text, mark).is_none() {
        return text.parse().ok().filter(|float: &f64| !float.is_finite());
    }
    let plain = text.chars().filter_map(|character| match character {
        _ if character == char::from(mark) => Some('.'),
        '−' => Some('-'),
        '0'..='9' | '-' | 'e' | 'E' => Some(character),
        _ => None,
    });
    plain.collect::<String>().parse().ok()
}

#[test]
fn the_quick_reading_is_the_general_one() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200_000 {
        let text: String = (0..random.usize(1..22))
            .filter_map(|_| random.choice(*b"0011234567899999.,-").map(char::from))
            .collect();
        for mark in [b'.', b','] {
            assert_eq!(read(&text, mark), read_any(&text, mark), "{text}");
        }
    }
}
