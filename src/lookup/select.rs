//! A choice of one dimension's values, and the codes that it stands for.

use std::ops::{Bound, RangeBounds};

use super::dimension::Dimension;
use crate::codec::{Code, CodeSet};
use crate::error::{Place, Result};
use crate::model::Value;
use crate::store::StoredDimension;

/// Which values of a dimension to take.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Select<'a> {
    /// Every value, and NULL.
    All,
    /// One value. [`Value::Null`] takes the NULLs.
    Is(Value<'a>),
    /// Any of these.
    AnyOf(Vec<Value<'a>>),
    /// The values between two bounds. NULL is not among them.
    Range(Bound<Value<'a>>, Bound<Value<'a>>),
}

impl<'a> Select<'a> {
    /// One value.
    pub fn is(value: impl Into<Value<'a>>) -> Self {
        Self::Is(value.into())
    }

    /// Any of these values.
    pub fn any_of(values: impl IntoIterator<Item = impl Into<Value<'a>>>) -> Self {
        Self::AnyOf(values.into_iter().map(Into::into).collect())
    }

    /// The values in a range, such as `1..=5` or `"m"..`.
    pub fn range<T: Clone + Into<Value<'a>>>(range: impl RangeBounds<T>) -> Self {
        Self::Range(range.start_bound().cloned().map(Into::into), range.end_bound().cloned().map(Into::into))
    }

    /// Fails if one of its values is not of the dimension's type.
    pub(super) fn check(&self, dimension: &StoredDimension) -> Result<()> {
        let check = |value: &Value<'_>| dimension.kind.floor(value).map(drop).within(|| &dimension.name);
        match self {
            Self::All => Ok(()),
            Self::Is(value) => check(value),
            Self::AnyOf(values) => values.iter().try_for_each(check),
            Self::Range(low, high) => [low, high].into_iter().try_for_each(|bound| match bound {
                Bound::Included(value) | Bound::Excluded(value) => check(value),
                Bound::Unbounded => Ok(()),
            }),
        }
    }

    /// The chosen codes, among those that the dimension has.
    pub(super) fn codes(&self, dimension: Dimension<'_>) -> Result<CodeSet> {
        let only = |value: &Value<'_>| -> Result<CodeSet> {
            let mut code = dimension.null();
            let exists = match dimension.datum(value)? {
                Some((datum, exact)) => exact && dimension.write_code(datum, &mut code.0)?,
                None => true,
            };
            Ok(if exists && dimension.codes().contains(&code.0) {
                CodeSet::only(code)
            } else {
                CodeSet::default()
            })
        };
        match self {
            Self::All => Ok(dimension.codes().clone()),
            Self::Is(value) => only(value),
            Self::AnyOf(values) => Ok(CodeSet::union(values.iter().map(only).collect::<Result<Vec<_>>>()?)),
            Self::Range(low, high) => range(dimension, low.as_ref(), high.as_ref()),
        }
    }
}

/// A NULL bound, as in SQL, admits nothing.
pub(super) fn range(
    dimension: Dimension<'_>,
    low: Bound<&Value<'_>>,
    high: Bound<&Value<'_>>,
) -> Result<CodeSet> {
    let floor = |value| -> Result<Option<(Code, bool)>> {
        let Some((datum, same)) = dimension.datum(value)? else { return Ok(None) };
        let (code, exact) = dimension.floor(datum)?;
        Ok(Some((code, exact && same)))
    };
    let low = match low {
        Bound::Unbounded => dimension.null().next(),
        Bound::Included(value) => {
            floor(value)?.and_then(|(code, exact)| if exact { Some(code) } else { code.next() })
        }
        Bound::Excluded(value) => floor(value)?.and_then(|(code, _)| code.next()),
    };
    let high = match high {
        Bound::Unbounded => dimension.codes().hull().map(|(_, greatest)| greatest.clone()),
        Bound::Included(value) => floor(value)?.map(|(code, _)| code),
        Bound::Excluded(value) => {
            floor(value)?.and_then(|(code, exact)| if exact { code.previous() } else { Some(code) })
        }
    };
    Ok(CodeSet::between(low, high).intersection(dimension.codes()))
}
