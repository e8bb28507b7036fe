//! Shows the difference between two harnesses without showing the user's secrets.

use crate::error::Result;
use crate::records::reader::ProjectReader;
use crate::store::{Stored, Tree};

pub(crate) fn masked_diff(reader: &ProjectReader, from: Stored<Tree>, to: Stored<Tree>) -> Result<String> {
    let from = reader.store.get(from)?;
    let to = reader.store.get(to)?;
    let diff = reader.store.diff(&from, &to)?;
    Ok(reader.secrets().mask(&diff).into())
}
