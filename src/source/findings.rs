//! What a table's files say of each column. It is kept from build to build, and only ever widens.

use std::collections::BTreeMap;
use std::path::Path;

use datafusion::arrow::datatypes::{DataType, Field};
use serde::{Deserialize, Serialize};

use super::conform::{presented, widened};
use super::table::{Column, Doubt, Weight};
use super::text::{Evidence, TextOptions};
use crate::model::{ColumnType, name};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    pub columns: Vec<Finding>,
    positions: BTreeMap<String, usize>,
    /// Whether a file has semicolons between its fields.
    pub semicolons: bool,
    /// One of the files weighed so far that names its columns.
    headed: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Finding {
    pub name: String,
    /// The Arrow type that holds it in every typed file so far.
    typed: Option<String>,
    pub evidence: Evidence,
    /// Why it cannot be read at all.
    pub conflict: Option<String>,
    /// Why it cannot be read without a declared type.
    mismatch: Option<String>,
}

/// What some files have shown.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    pub(super) findings: Findings,
    pub(super) rows: u64,
    pub(super) blank_rows: u64,
}

impl Survey {
    /// Adds what later files have shown, with the outcome of weighing them all together.
    pub(super) fn absorb(&mut self, Self { findings, rows, blank_rows }: Self) {
        let names = Vec::from_iter(findings.columns.iter().map(|finding| finding.name.clone()));
        for theirs in findings.columns {
            let ours = self.findings.of(&theirs.name);
            if let Some((kind, path)) = theirs.typed().zip(findings.headed.as_ref()) {
                ours.widen(&kind, Path::new(path));
            }
            ours.evidence.merge(theirs.evidence);
            ours.conflict = ours.conflict.take().or(theirs.conflict);
            ours.mismatch = ours.mismatch.take().or(theirs.mismatch);
        }
        findings.headed.iter().for_each(|path| self.findings.see_names(Path::new(path), &names));
        self.findings.semicolons |= findings.semicolons;
        (self.rows, self.blank_rows) = (self.rows + rows, self.blank_rows + blank_rows);
    }
}

fn lacks(path: impl std::fmt::Display, column: &str) -> String {
    format!("{path} has no column `{column}`, which other files of its table have")
}

impl Findings {
    pub fn of(&mut self, column: &str) -> &mut Finding {
        let at = *self.positions.entry(name::fold(column)).or_insert(self.columns.len());
        if at == self.columns.len() {
            let (name, conflict) = (column.trim(), self.headed.as_ref().map(|path| lacks(path, column)));
            self.columns.push(Finding { name: name.to_owned(), conflict, ..Finding::default() });
        }
        &mut self.columns[at]
    }

    /// Notes the columns that a file lacks, since reading them as NULL would hide a misspelt header.
    pub fn see_names(&mut self, path: &Path, names: &[String]) {
        for finding in self.columns.iter_mut().filter(|finding| finding.conflict.is_none()) {
            if !names.iter().any(|own| name::same(own, &finding.name)) {
                finding.conflict = Some(lacks(path.display(), &finding.name));
            }
        }
        self.headed = Some(path.display().to_string());
    }
}

impl Finding {
    fn typed(&self) -> Option<DataType> {
        self.typed.as_ref()?.parse().ok()
    }

    pub fn widen(&mut self, kind: &DataType, path: &Path) {
        let earlier = self.typed().unwrap_or_else(|| kind.clone());
        match widened(&earlier, kind) {
            Some(wider) => self.typed = Some(wider.to_string()),
            None => {
                let shown =
                    |kind| ColumnType::of(kind).map_or_else(|_| kind.to_string(), |kind| kind.to_string());
                self.mismatch.get_or_insert(format!(
                    "{}: column `{}` is a {} there and a {} elsewhere; give it one type under `types`",
                    path.display(),
                    self.name,
                    shown(kind),
                    shown(&earlier)
                ));
            }
        }
    }

    /// `location` is blamed if text files and typed ones disagree.
    pub fn settle(mut self, options: &TextOptions, semicolons: bool, location: &Path) -> (Field, Column) {
        let declared = options.declared.iter().rfind(|(column, _)| name::same(column, &self.name));
        let declared = declared.map(|(_, kind)| kind.clone());
        let (mut parser, doubt) = self.evidence.decide(&self.name, declared.clone(), options, semicolons);
        if declared.is_some() || !self.evidence.is_empty() {
            self.typed = self.typed.filter(|_| declared.is_none());
            self.widen(&presented(&parser.kind), location);
        }
        let data_type = self.typed().unwrap_or(DataType::Null);
        parser.kind = ColumnType::of(&data_type).unwrap_or(ColumnType::Text);
        let refusal = self.conflict.or(self.mismatch.filter(|_| declared.is_none()));
        let doubt = refusal.map(|message| Doubt { message, weight: Weight::Fatal }).or(doubt);
        (Field::new(self.name, data_type, true), Column { parser, doubt })
    }
}
