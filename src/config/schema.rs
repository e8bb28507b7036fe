//! Makes the JSON Schema of `hone.yaml` from the types that read it. Their doc comments are what an editor shows.

use schemars::Schema;
use schemars::generate::SchemaSettings;

use super::settings::Settings;

/// The first line of a new `hone.yaml` names this file.
pub(crate) const SCHEMA_FILE: &str = "hone.schema.json";

/// Draft 7 is the latest that every YAML editor supports in full.
pub(crate) fn settings_schema() -> Schema {
    SchemaSettings::draft07().for_deserialize().into_generator().into_root_schema_for::<Settings>()
}
