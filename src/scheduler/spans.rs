//! Sends a trace of each attempt at a unit to an OpenTelemetry collector, with a span for each model request.
//!
//! Invariant: a span holds only numbers and ids. It holds no prompt, no reply, and no message of an error.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span, SpanData, SpanExporter};

use crate::error::{Result, bail, ensure};
use crate::ledger::TaskRow;
use crate::money::{MicroUsd, Usage};
use crate::runner::StepError;
use crate::unit::Unit;

const PROTOCOL: &str = "http/protobuf";

pub(super) struct Telemetry {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

/// A span that is dropped ends at that moment, so work that is cancelled is reported too.
pub(super) struct AttemptSpan {
    tracer: SdkTracer,
    context: Context,
}

pub(super) struct RequestSpan(Span);

impl Telemetry {
    /// Returns `None` unless the standard variables name a collector. A mistake in them stops no work.
    pub(super) fn from_environment() -> Option<Self> {
        let has_endpoint = setting("ENDPOINT").is_some();
        let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let is_chosen = variable("OTEL_TRACES_EXPORTER").is_none_or(|exporters| exporters.contains("otlp"));
        if !has_endpoint || is_disabled || !is_chosen {
            return None;
        }
        Self::start().inspect_err(|error| tracing::warn!("No spans are sent, since {error:#}")).ok()
    }

    fn start() -> Result<Self> {
        let protocol = setting("PROTOCOL").unwrap_or(PROTOCOL.into());
        ensure!(protocol == PROTOCOL, "OTEL_EXPORTER_OTLP_PROTOCOL is {protocol}, and hone speaks only {PROTOCOL}");
        let exporter = match opentelemetry_otlp::SpanExporter::builder().with_http().build() {
            Ok(exporter) => WarningExporter { exporter, is_failing: AtomicBool::new(false) },
            // The error may quote the address, and with it a password.
            Err(_) => bail!("the OTEL_EXPORTER_OTLP variables are not valid"),
        };
        let provider = SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build();
        Ok(Self { tracer: provider.tracer("hone"), provider })
    }

    pub(super) fn begin_attempt(&self, task: &TaskRow, unit: Unit) -> AttemptSpan {
        let attributes = [
            KeyValue::new("hone.stream", task.stream),
            KeyValue::new("hone.task", task.address()),
            KeyValue::new("hone.unit", unit.to_string()),
        ];
        let builder = self.tracer.span_builder(unit.role().to_string()).with_attributes(attributes);
        let span = builder.start_with_context(&self.tracer, &Context::new());
        AttemptSpan { tracer: self.tracer.clone(), context: Context::new().with_span(span) }
    }

    /// Sends the spans that are still queued. It blocks for a few seconds at most.
    pub(super) fn shut_down(&self) {
        // The exporter has warned of any failure already.
        let _ = self.provider.shutdown();
    }
}

impl AttemptSpan {
    /// `model` is the model's name at its server.
    pub(super) fn begin_request(&self, model: &str) -> RequestSpan {
        let builder = self.tracer.span_builder(format!("request {model}")).with_kind(SpanKind::Client);
        let builder = builder.with_attributes([KeyValue::new("gen_ai.request.model", model.to_owned())]);
        RequestSpan(builder.start_with_context(&self.tracer, &self.context))
    }

    pub(super) fn record_failure(&self, error: &StepError) {
        let kind = match error {
            StepError::Cancelled => "cancelled",
            StepError::NoWorker(_) => "no_worker",
            StepError::Pause(..) => "paused",
            StepError::TaskFailed(_) => "failed",
            StepError::Declined(_) => "declined",
        };
        self.context.span().set_attribute(KeyValue::new("error.type", kind));
        self.context.span().set_status(Status::error(kind));
    }
}

impl RequestSpan {
    /// `usage` is `None` if the request failed, or if its server did not count the tokens.
    pub(super) fn end(mut self, usage: Option<Usage>, usd: Option<MicroUsd>) {
        let Some(usage) = usage else { return self.0.set_status(Status::error("no usage was reported")) };
        self.0.set_attributes([
            KeyValue::new("gen_ai.usage.input_tokens", i64::from(usage.input)),
            KeyValue::new("gen_ai.usage.output_tokens", i64::from(usage.output)),
            KeyValue::new("gen_ai.usage.cache_read.input_tokens", i64::from(usage.cached_input)),
        ]);
        self.0.set_attributes(usd.map(|usd| KeyValue::new("hone.usd", f64::from(usd))));
    }
}

/// The service is called hone, unless the standard variables give it another name.
fn resource() -> Resource {
    let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let is_named = variable("OTEL_SERVICE_NAME").is_some() || attributes.contains("service.name");
    let builder = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if is_named { builder.build() } else { builder.with_service_name("hone").build() }
}

/// Reads a setting of the exporter. The variable for traces overrides the one for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// The standard says that an empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The library drops spans without a word. This warns once each time that the collector stops taking them.
#[derive(Debug)]
struct WarningExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for WarningExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        let was_failing = self.is_failing.swap(result.is_err(), Ordering::Relaxed);
        if result.is_err() && !was_failing {
            tracing::warn!("The collector at OTEL_EXPORTER_OTLP_ENDPOINT takes no spans, so they are dropped.");
        }
        result
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
