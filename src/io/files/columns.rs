//! How the description of a table's columns is stored.

use serde::{Deserialize, Serialize};

use super::container::{Reader, Writer};
use crate::error::file_fault::{FileFault, require};
use crate::{Column, ColumnKind, Columns};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ColumnSettings {
    name: String,
    #[serde(with = "KindName")]
    kind: ColumnKind,
    levels: Vec<String>,
    /// How many there are. Their values are in a tensor.
    missing_codes: usize,
}

impl ColumnSettings {
    /// Nothing is stored for numbers without names.
    pub fn write(file: &mut Writer, name: &str, columns: &Columns) -> Vec<Self> {
        if columns.is_unnamed() {
            return Vec::new();
        }
        let mut settings = Vec::new();
        for (j, column) in columns.iter().enumerate() {
            file.list_if_any(&format!("{name}.columns.{j}.missing_codes"), column.missing_codes());
            settings.push(Self {
                name: column.name().into(),
                kind: column.kind(),
                levels: column.levels().into(),
                missing_codes: column.missing_codes().len(),
            });
        }
        settings
    }

    pub fn read(
        all: Vec<Self>,
        file: &mut Reader<'_>,
        name: &str,
        count: usize,
    ) -> Result<Columns, FileFault> {
        let found = all.len();
        if found == 0 {
            return Ok(Columns::unnamed(count));
        }
        require(found == count, format_args!("{name} describes {found} columns, not {count}"))?;
        let columns = all.into_iter().enumerate().map(|(j, settings)| {
            let tensor = format!("{name}.columns.{j}.missing_codes");
            let codes = file.list_if_any(settings.missing_codes, &tensor)?;
            Ok(codes.into_iter().fold(settings.column()?, Column::missing_code))
        });
        let columns: Columns = columns.collect::<Result<_, FileFault>>()?;
        columns.check().map_err(FileFault::invalid)?;
        Ok(columns)
    }

    fn column(self) -> Result<Column, FileFault> {
        let Self { name, kind, levels, .. } = self;
        require(
            kind == ColumnKind::Category || levels.is_empty(),
            format_args!("column {name:?} has levels, but is not a category"),
        )?;
        Ok(match kind {
            ColumnKind::Number => Column::number(name),
            ColumnKind::Integer => Column::integer(name),
            ColumnKind::Category => Column::category(name, levels),
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ColumnKind", rename_all = "snake_case")]
enum KindName {
    Number,
    Integer,
    Category,
}
