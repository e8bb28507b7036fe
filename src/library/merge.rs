//! Git's three-way merge, over trees of the store.

use anyhow::Result;
use git2::MergeFileInput;

use crate::store::{Blob, Store, Tree, TreePath};
use crate::text;

/// `ours` with the changes that lead from `base` to `theirs`, or else the files in which the two conflict.
pub(crate) fn merge(store: &Store, base: &Tree, ours: &Tree, theirs: &Tree) -> Result<Result<Tree, Vec<TreePath>>> {
    let (mut merged, mut conflicts) = (ours.clone(), Vec::new());
    for path in base.differences(theirs) {
        let file = match [base, ours, theirs].map(|tree| tree.get(path).copied()) {
            [base, ours, theirs] if ours == base || ours == theirs => Some(theirs),
            [Some(base), Some(ours), Some(theirs)] => merge_file(store, [base, ours, theirs])?.map(Some),
            _ => None,
        };
        match file {
            Some(Some(blob)) => drop(merged.insert(path.clone(), blob)),
            Some(None) => drop(merged.remove(path)),
            None => conflicts.push(path.clone()),
        }
    }
    conflicts.extend(merged.keys().filter(|path| merged.obstacle(path).is_some()).cloned());
    Ok(if conflicts.is_empty() { Ok(merged) } else { Err(conflicts) })
}

/// The line ends are the user's, so that saving a file with others is no conflict.
fn merge_file(store: &Store, [base, ours, theirs]: [Blob; 3]) -> Result<Option<Blob>> {
    let executable = if base.executable == theirs.executable { ours.executable } else { theirs.executable };
    let contents = [store.bytes(base.hash)?, store.bytes(ours.hash)?, store.bytes(theirs.hash)?];
    let [Ok(base), Ok(ours), Ok(theirs)] = contents.map(String::from_utf8) else { return Ok(None) };
    let texts = [&base, &ours, &theirs].map(|text| text::unix_lines(text));
    let [base_input, ours_input, theirs_input] = texts.each_ref().map(|text| {
        let mut input = MergeFileInput::new();
        input.content(text.as_bytes());
        input
    });
    let result = git2::merge_file(&base_input, &ours_input, &theirs_input, None)?;
    if !result.is_automergeable() {
        return Ok(None);
    }
    let merged =
        String::from_utf8_lossy(result.content()).replace('\n', if ours.contains("\r\n") { "\r\n" } else { "\n" });
    Ok(Some(Blob { executable, ..store.put_bytes(merged.as_bytes())? }))
}
