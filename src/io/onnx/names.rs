//! The names of columns, levels, classes and targets, as JSON in a model's `metadata_props`.

use serde_json::{Value, json};

use super::graph::Graph;
use crate::{Column, ColumnKind, Columns};

impl Graph {
    pub fn describe_columns(&mut self, columns: &Columns) {
        let describe = |column: &Column| {
            let kind = match column.kind() {
                ColumnKind::Number => "number",
                ColumnKind::Integer => "integer",
                ColumnKind::Category => "category",
            };
            json!({
                "name": column.name(),
                "kind": kind,
                "levels": column.levels(),
                "missing_codes": column.missing_codes(),
            })
        };
        if !columns.is_unnamed() {
            self.property("columns", Value::from_iter(columns.iter().map(describe)).to_string());
        }
    }

    pub fn describe_classes(&mut self, labels: &[usize], names: &[String]) {
        self.property("classes", json!(labels).to_string());
        if !names.is_empty() {
            self.property("class_names", json!(names).to_string());
        }
    }

    pub fn describe_targets(&mut self, targets: &Columns) {
        if !targets.is_unnamed() {
            let names = Value::from_iter(targets.iter().map(Column::name));
            self.property("target_names", names.to_string());
        }
    }
}
