//! Spreadsheets, cell by cell. A sheet is never laid out as a rectangle, which one far cell would make huge.

use std::fmt::Write;
use std::io::Cursor;

use anyhow::{Context, Result};
use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub(crate) struct Sheet {
    pub name: String,
    pub hidden: bool,
    /// Row and column from 0, and the value or what is wrong with it.
    pub cells: Vec<(u32, u32, Result<Value, String>)>,
}

/// From 0.
pub(crate) fn column_name(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.into() } else { format!("{}{last}", column_name(column / 26 - 1)) }
}

fn cell_name(row: u32, column: u32) -> String {
    format!("{}{}", column_name(column as usize), u64::from(row) + 1)
}

/// One line for each row, with each formula beside its value.
pub(super) fn text(bytes: &[u8]) -> Result<String> {
    let mut page = String::new();
    for (sheet, formulas) in read(bytes)? {
        write!(page, "\n\n## Sheet {}{}", sheet.name, if sheet.hidden { " (hidden)" } else { "" })?;
        let mut last_row = None;
        for ((row, column, value), formula) in sheet.cells.into_iter().zip(formulas) {
            let value = value.map_or_else(
                |fault| fault,
                |value| value.as_str().map_or_else(|| value.to_string(), |text| text.replace('\n', " ↵ ")),
            );
            let formula = formula.map(|formula| format!("={formula} → ")).unwrap_or_default();
            write!(
                page,
                "{}{}: {formula}{value}",
                if last_row.replace(row) == Some(row) { " | " } else { "\n" },
                cell_name(row, column)
            )?;
        }
    }
    Ok(page)
}

pub(super) fn sheets(bytes: &[u8]) -> Result<Vec<Sheet>> {
    Ok(read(bytes)?.into_iter().map(|(sheet, _)| sheet).collect())
}

/// With each cell's formula.
fn read(bytes: &[u8]) -> Result<Vec<(Sheet, Vec<Option<String>>)>> {
    let (mut workbook, mut sheets) = (Xlsx::new(Cursor::new(bytes)).context("it is damaged")?, Vec::new());
    for about in workbook.sheets_metadata().to_vec().into_iter().filter(|about| about.typ == SheetType::WorkSheet) {
        let (mut reader, mut cells, mut formulas) =
            (workbook.worksheet_cells_reader(&about.name)?, Vec::new(), Vec::new());
        while let Some(cell) = reader.next_cell_with_formula().context("it is damaged")? {
            let value = match Data::from(cell.value) {
                Data::Empty if cell.formula.is_none() => continue,
                Data::Empty => Err("not calculated".into()),
                Data::Error(error) => Err(error.to_string()),
                value => Ok(plain(value)),
            };
            cells.push((cell.pos.0, cell.pos.1, value));
            formulas.push(cell.formula);
        }
        sheets.push((Sheet { name: about.name, hidden: about.visible != SheetVisible::Visible, cells }, formulas));
    }
    Ok(sheets)
}

fn plain(value: Data) -> Value {
    match value {
        Data::Bool(truth) => truth.into(),
        Data::Int(whole) => whole.into(),
        Data::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).into(),
        // A spreadsheet shows 15 digits, which hides the error of its arithmetic.
        Data::Float(number) => format!("{number:.14e}").parse::<f64>().unwrap_or(number).into(),
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64() * 86_400.0).round() as i64;
            format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60).into()
        }
        Data::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}").trim_end_matches(" 00:00:00").into()
        }
        other => other.to_string().into(),
    }
}
