//! The model that a harvest asks, which is the editor's. It gets one prompt and no tools.
//!
//! Invariant: every prompt is masked, and every request is paid through the meter.

use serde::Serialize;
use serde_json::Value;

use super::capped_meter::CappedMeter;
use crate::api::harvest::HarvestBill;
use crate::config::Model;
use crate::config::templates::{self, Templates};
use crate::error::{Problem, Result, bail};
use crate::executor::last_json_in;
use crate::model::{ChatRequest, Completion, Message, ModelClient};
use crate::money::MicroUsd;
use crate::project::ConfigSnapshot;
use crate::scheduler::Owner;
use crate::screen::secrets::Secrets;

pub(super) struct HarvestModel<'a> {
    pub model: Model,
    pub client: &'a ModelClient,
    /// These are the secrets of the settings. A caller may add the repository's own.
    pub secrets: Secrets,
    meter: CappedMeter<'a>,
    templates: Templates,
}

impl<'a> HarvestModel<'a> {
    /// Sends nothing.
    pub(super) fn open(owner: &'a Owner, snapshot: &'a ConfigSnapshot, max_usd: Option<MicroUsd>) -> Result<Self> {
        let settings = &snapshot.settings;
        let model = settings.model_of(&settings.editor).map_err(|error| {
            let hint = "list a model under `models` in hone.yaml, and name it as `editor.model`";
            Problem::bad_input("a harvest needs the editor's model", hint).because(error)
        })?;
        let (model_settings, client) = snapshot.model(&model.alias)?;
        let price = model_settings.usd_per_million.clone();
        if price.is_none() && max_usd.is_some() {
            let what = format!("a cap in dollars cannot be kept, since the model `{}` is unpriced", model.alias);
            bail!(Problem::bad_input(what, format!("set models.{}.usd_per_million in hone.yaml", model.alias)));
        }
        Ok(Self {
            model,
            client,
            secrets: Secrets::of_settings(settings),
            meter: CappedMeter::new(owner.meter_outside_streams(snapshot), price, max_usd),
            templates: Templates::compile(&templates::sources(&owner.reader.project.root.join("templates"))?)?,
        })
    }

    /// Fails if the model's server does not answer, or refuses the key. This costs nothing.
    pub(super) async fn check_connection(&self) -> Result<()> {
        if self.client.settings.serve.is_empty() {
            self.client.check_connection().await?;
        }
        Ok(())
    }

    /// Sends the template `NAME.md`, and asks for a reply by `NAME.schema.json`. Returns `None` if the prompt is too
    /// long for the model, or if its reply holds no JSON. The JSON may still break the schema.
    pub(super) async fn ask(&self, name: &str, variables: &(impl Serialize + Sync)) -> Result<Option<Value>> {
        let prompt = self.templates.render(&format!("{name}.md"), variables)?;
        let schema = self.templates.render_json(&format!("{name}.schema.json"), variables)?;
        let messages = &[Message::user(self.secrets.mask(&prompt).into_owned())];
        let request = ChatRequest {
            model: &self.model,
            messages,
            tools: &[],
            schema: Some(&schema),
            temperature: None,
            seed: 0,
            is_training_sample: false,
        };
        match self.client.chat(&request, &self.meter).await? {
            Completion::Reply(reply) => Ok(last_json_in(&reply.turn.text)),
            Completion::Garbled | Completion::Overflow(_) => Ok(None),
        }
    }

    pub(super) fn bill(&self) -> HarvestBill {
        let spent = self.meter.spent();
        HarvestBill { usd: self.meter.price.as_ref().map(|_| spent.usd), tokens: spent.tokens }
    }
}
