//! Folds the long runs of equal calls in two rollouts, so that their differences stand close together.

use serde::Serialize;

use crate::method::contrast::{AlignedRow, RowChange};

/// So many equal rows stay in view at each end of a run.
const CONTEXT_ROWS: usize = 1;
const MIN_ROWS_TO_FOLD: usize = 3;

#[derive(Serialize)]
pub(crate) struct RowGroup<'a> {
    is_folded: bool,
    rows: &'a [AlignedRow],
}

/// A rollout that has no reference is shown whole.
pub(crate) fn fold_equal_rows(rows: &[AlignedRow], has_reference: bool) -> Vec<RowGroup<'_>> {
    let is_equal = |row: &AlignedRow| has_reference && row.change == RowChange::Same;
    let mut groups = Vec::new();
    for run in rows.chunk_by(|row, next| is_equal(row) == is_equal(next)) {
        if !is_equal(&run[0]) || run.len() < MIN_ROWS_TO_FOLD + 2 * CONTEXT_ROWS {
            groups.push(RowGroup { is_folded: false, rows: run });
            continue;
        }
        let fold_end = run.len() - CONTEXT_ROWS;
        groups.push(RowGroup { is_folded: false, rows: &run[..CONTEXT_ROWS] });
        groups.push(RowGroup { is_folded: true, rows: &run[CONTEXT_ROWS..fold_end] });
        groups.push(RowGroup { is_folded: false, rows: &run[fold_end..] });
    }
    groups
}
