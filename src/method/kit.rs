//! A recipe made ready to work with. All of a stream's units share one, since compiling it costs more than a short rollout.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::Recipe;
use crate::store::{Store, Stored};
use crate::template::Templates;
use crate::tripwire::Tripwire;

const MOST_KEPT: usize = 32;

static KITS: Mutex<VecDeque<(Stored<Recipe>, Arc<Kit>)>> = Mutex::new(VecDeque::new());

pub(crate) struct Kit {
    pub recipe: Recipe,
    pub templates: Templates,
    pub tripwire: Tripwire,
}

impl Kit {
    pub(crate) fn of(stored: Stored<Recipe>, store: &Store) -> Result<Arc<Self>> {
        let mut kits = KITS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, kit)) = kits.iter().find(|(known, _)| *known == stored) {
            return Ok(kit.clone());
        }
        let recipe = store.get(stored)?;
        let (templates, tripwire) =
            (Templates::compile(&store.get(recipe.templates)?)?, Tripwire::new(&recipe.verdicts)?);
        let kit = Arc::new(Self { recipe, templates, tripwire });
        kits.truncate(MOST_KEPT - 1);
        kits.push_front((stored, kit.clone()));
        Ok(kit)
    }
}
