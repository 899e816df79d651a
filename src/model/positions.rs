//! The dimensions that a definition's rules name, as positions.

use super::lattice::Rules;
use super::{Dimension, Group, Segmenting, Segments, Zone, name};
use crate::error::{Error, Place, Result};

/// The stored dimensions, the derived ones, and the ladders of grains.
pub struct Names<'a>(pub &'a [String], pub &'a [String], pub &'a [Vec<usize>]);

impl Names<'_> {
    pub fn segmenting(&self, rules: &Segments, zone: Zone) -> Result<Segmenting> {
        let refuse = |why: &str| Err(Error::invalid(format!("segments.{why}")));
        match rules {
            Segments { merge_into: Some(longer), every, .. }
                if longer == every || !every.nests_in(*longer) =>
            {
                refuse("merge_into must be a longer period that `every` divides")
            }
            Segments { merge_into: None, merge_after: Some(_), .. } => {
                refuse("merge_after needs merge_into, the period to merge into")
            }
            Segments { retention: Some(age), .. } if age.count == 0 => {
                refuse("retention must be more than zero")
            }
            _ => Ok(Segmenting {
                dimension: self.one("segments.column", &rules.column)?,
                every: rules.every,
                zone,
            }),
        }
    }

    pub fn one(&self, key: &str, dimension: &str) -> Result<usize> {
        let bare = Dimension::from(dimension).bare_name();
        if self.1.iter().any(|derived| name::same(derived, &bare)) {
            return Err(Error::invalid(format!(
                "{key}: `{bare}` is derived, so no cuboid stores it; name its join's foreign key instead"
            )));
        }
        let known = self.0.iter().map(String::as_str);
        name::position("dimension", dimension, known.clone())
            .or_else(|_| name::position("dimension", &bare, known))
            .within(|| key)
    }

    pub fn list(&self, key: &str, dimensions: &[String]) -> Result<Vec<usize>> {
        if let Some(twice) = name::repeated(dimensions.iter().map(String::as_str)) {
            return Err(Error::invalid(format!("{key}: `{twice}` is listed twice")));
        }
        dimensions.iter().map(|dimension| self.one(key, dimension)).collect()
    }

    /// A list with the coarser grains that it lacks, each before its dimension.
    pub fn with_coarser(&self, list: &[usize]) -> Vec<usize> {
        let coarser =
            |at: usize| self.2.iter().find_map(|ladder| ladder.strip_suffix(&[at])).unwrap_or_default();
        list.iter()
            .flat_map(|&at| coarser(at).iter().copied().filter(|own| !list.contains(own)).chain([at]))
            .collect()
    }

    pub fn rules(&self, group: &Group) -> Result<Rules> {
        let lists = |key, lists: &[Vec<String>]| -> Result<Vec<_>> {
            lists.iter().map(|list| self.list(key, list)).collect()
        };
        let includes = match &group.includes {
            Some(includes) => self.with_coarser(&self.list("includes", includes)?),
            None => (0..self.0.len()).collect(),
        };
        let mut mandatory = self.list("mandatory", &group.mandatory)?;
        let mut hierarchies = lists("hierarchies", &group.hierarchies)?;
        let mut joints = lists("joints", &group.joints)?;
        // Grains are a hierarchy, unless the group gives the coarser ones rules of their own.
        for ladder in self.2.iter().filter(|ladder| ladder.len() > 1) {
            let (coarser, finest) = (&ladder[..ladder.len() - 1], ladder[ladder.len() - 1]);
            let ruled = [mandatory.clone(), hierarchies.concat(), joints.concat()].concat();
            if !includes.contains(&finest) || coarser.iter().any(|own| ruled.contains(own)) {
                continue;
            }
            let place = |list: &[usize]| list.iter().position(|&own| own == finest);
            match (
                place(&mandatory),
                hierarchies.iter_mut().chain(&mut joints).find_map(|list| Some((place(list)?, list))),
            ) {
                (_, Some((at, list))) => drop(list.splice(at..at, coarser.iter().copied())),
                (Some(at), _) => {
                    mandatory[at] = ladder[0];
                    hierarchies.push(ladder[1..].to_vec());
                }
                _ => hierarchies.push(ladder.clone()),
            }
        }
        let mut taken = vec![None; self.0.len()];
        let ruled = [
            ("mandatory", mandatory.clone()),
            ("hierarchies", hierarchies.concat()),
            ("joints", joints.concat()),
        ];
        for (rule, dimensions) in ruled {
            for dimension in dimensions {
                let name = &self.0[dimension];
                if !includes.contains(&dimension) {
                    return Err(Error::invalid(format!("`{name}` is in {rule} but not in includes")));
                }
                if let Some(earlier) = taken[dimension].replace(rule) {
                    return Err(Error::invalid(format!(
                        "`{name}` is in {earlier} and again in {rule}; a dimension takes one rule in a group"
                    )));
                }
            }
        }
        Ok(Rules::new(&includes, &mandatory, &hierarchies, &joints, group.max_dimensions))
    }
}
