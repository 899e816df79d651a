//! The heaviest items, by Misra and Gries's summary.
//!
//! However summaries of k items are merged, an item's weight falls short by at most the total
//! weight over k + 1.

use super::StateKind;
use crate::model::{ColumnType, OwnedDatum, Value};

/// How many items are kept for each one that is asked for.
const KEPT_PER_ITEM: usize = 50;

#[derive(Clone, Debug)]
pub struct Leader {
    /// `None` is NULL.
    pub item: Option<OwnedDatum>,
    /// Its weight in the rows seen while it was kept. An exact type's digits are taken unscaled.
    pub weight: f64,
    /// That weight, less what has been taken from every item to make room.
    pub credit: f64,
}

pub fn tidy(all: &mut Vec<Leader>, kind: StateKind) {
    let StateKind::Leaders(count) = kind else { unreachable!("a state has its lane's kind") };
    all.sort_by(|a, b| a.item.cmp(&b.item));
    all.dedup_by(|next, kept| {
        let same = next.item == kept.item;
        if same {
            (kept.weight, kept.credit) = (kept.weight + next.weight, kept.credit + next.credit);
        }
        same
    });
    let room = usize::from(count) * KEPT_PER_ITEM;
    if all.len() > room {
        let toll = all.select_nth_unstable_by(room, |a, b| b.credit.total_cmp(&a.credit)).1.credit;
        all.truncate(room);
        all.iter_mut().for_each(|leader| leader.credit -= toll);
    }
}

/// The first `count` of the tidy leaders by weight, as JSON.
pub fn describe(all: &[Leader], count: u16, items: &ColumnType, weight_scale: Option<i8>) -> String {
    let json = |value: Value<'_>| match value {
        Value::Null => "null".to_owned(),
        Value::Boolean(_) | Value::Integer(_) | Value::Decimal(..) => value.to_string(),
        Value::Double(float) if float.is_finite() => value.to_string(),
        other => serde_json::Value::from(other.to_string()).to_string(),
    };
    let mut ranked = Vec::from_iter(all);
    ranked.sort_by(|a, b| b.weight.total_cmp(&a.weight).then_with(|| a.item.cmp(&b.item)));
    let entry = |leader: &&Leader| {
        let item = leader.item.as_ref().map_or(Value::Null, |item| items.value(item.get()));
        let weight = weight_scale
            .map_or(Value::Double(leader.weight), |scale| Value::Decimal(leader.weight as i128, scale));
        format!("{{\"item\":{},\"weight\":{}}}", json(item), json(weight))
    };
    format!("[{}]", Vec::from_iter(ranked.iter().take(count.into()).map(entry)).join(","))
}
