//! Finds the commands that set a repository up and run its tests, from its manifests, lock files and CI settings.
//!
//! To add a language, write its `recipes` in a new file here, and add that to `LANGUAGES` in `recipes.rs`.
//!
//! Invariant: a recipe is only a guess. Whoever takes one runs it before relying on it.

mod ci;
mod go;
mod javascript;
mod python;
mod recipes;
mod rust;
mod survey;

pub(crate) use self::recipes::detect_recipes;
pub(crate) use self::survey::TestRecipe;
