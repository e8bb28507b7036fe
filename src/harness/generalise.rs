//! Makes a change from the library fit for the user's harness: it loses its memorised lines, and every secret that is
//! not the user's own.

use super::leave_out::leave_out_lines;
use crate::error::Result;
use crate::screen::memorised::MemorisedLine;
use crate::screen::secrets::Secrets;
use crate::store::{Store, Tree};

/// The change leads from `base` to `tree`.
pub(crate) struct GeneralisedChange {
    pub base: Tree,
    pub tree: Tree,
    pub left_out: Vec<MemorisedLine>,
}

pub(crate) fn generalise_change(
    secrets: &Secrets,
    base: &Tree,
    tree: &Tree,
    memorised: &[MemorisedLine],
    users_harness: &Tree,
    store: &Store,
) -> Result<GeneralisedChange> {
    let concealment = secrets.concealment_for(users_harness, store)?;
    let concealed_base = concealment.conceal(base, store)?;
    let concealed_tree = concealment.conceal(tree, store)?;
    let mut memorised = memorised.to_vec();
    for memorised_line in &mut memorised {
        secrets.mask_in_place(&mut memorised_line.line);
    }
    let (general_tree, left_out) = leave_out_lines(&concealed_tree, &concealed_base, &memorised, store)?;
    Ok(GeneralisedChange {
        base: concealment.reveal(&concealed_base, store)?,
        tree: concealment.reveal(&general_tree, store)?,
        left_out,
    })
}
