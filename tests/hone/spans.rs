//! Spans go to the collector that the standard variables name.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::HeaderMap;
use serde_json::{Value, json};

use crate::support::{FakeModel, Project, assert_contains, free_port, micro_usd, sensible};

/// Keeps the body of each request to its route for traces.
struct Collector {
    url: String,
    bodies: Arc<Mutex<Vec<u8>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Collector {
    fn start() -> Self {
        let bodies = Arc::<Mutex<Vec<u8>>>::default();
        let kept = bodies.clone();
        let receive = async move |headers: HeaderMap, body: Bytes| {
            assert_eq!([&headers["content-type"], &headers["x-team"]], ["application/x-protobuf", "seven"]);
            kept.lock().unwrap().extend(body);
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = axum::Router::new().route("/v1/traces", axum::routing::post(receive));
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self { url, bodies, _runtime: runtime }
    }

    /// Protocol buffers that are joined are one message, whose lists are joined.
    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.bodies.lock().unwrap())
    }
}

fn project_sending_to(url: &str, model: &FakeModel) -> Project {
    let mut project = Project::with_model(model, "", "").rows([json!({"prompt": "A private question."})]);
    project.env.insert("OTEL_EXPORTER_OTLP_ENDPOINT".into(), url.into());
    project.env.insert("OTEL_EXPORTER_OTLP_HEADERS".into(), "x-team=seven".into());
    project
}

#[test]
fn spans_hold_no_text_and_a_collector_that_fails_stops_no_work() {
    let (collector, model) = (Collector::start(), FakeModel::new(sensible));
    let mut project = project_sending_to(&collector.url, &model);
    project.ok("run tasks.jsonl");
    let sent = String::from_utf8_lossy(&collector.take()).into_owned();
    assert_contains(&sent, "1/d/t1");
    for text in ["private", "exact", "about 4"] {
        assert!(!sent.contains(text), "{text}");
    }

    project.env.insert("OTEL_EXPORTER_OTLP_PROTOCOL".into(), "grpc".into());
    project.hone("solve tasks.jsonl").exits(0).says("hone speaks only http/protobuf");
    project.env.remove("OTEL_EXPORTER_OTLP_PROTOCOL");
    project.env.insert("OTEL_SDK_DISABLED".into(), "true".into());
    project.ok("solve tasks.jsonl");
    assert!(collector.take().is_empty());

    let unheard = project_sending_to(&format!("http://127.0.0.1:{}", free_port()), &model);
    unheard.hone("solve tasks.jsonl").exits(0).says("takes no spans");
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn the_published_decoder_finds_each_request_under_its_unit_with_its_cost() {
    let (collector, model) = (Collector::start(), FakeModel::new(sensible));
    let project = project_sending_to(&collector.url, &model);
    project.ok("run tasks.jsonl");
    std::fs::write(project.root.join("spans"), collector.take()).unwrap();
    project.write(
        "decode.py",
        "from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
print(MessageToJson(ExportTraceServiceRequest.FromString(open('spans', 'rb').read())))",
    );
    let tools = std::env::var("HONE_TEST_TOOLS").unwrap();
    let decoded: Value =
        serde_json::from_str(&project.shell(".", &format!("{tools}/otlp/bin/python decode.py"))).unwrap();

    let attribute = |of: &Value, key: &str| {
        of["attributes"].as_array().unwrap().iter().find(|pair| pair["key"] == key).unwrap()["value"].clone()
    };
    let batches = decoded["resourceSpans"].as_array().unwrap();
    assert_eq!(attribute(&batches[0]["resource"], "service.name")["stringValue"], "hone");
    let spans = batches.iter().flat_map(|batch| batch["scopeSpans"][0]["spans"].as_array().unwrap());
    let (requests, units): (Vec<_>, Vec<_>) = spans.partition(|span| span["name"] == "request fake");
    assert_eq!((units.len(), requests.len()), (9, model.request_count()));
    assert!(requests.iter().all(|request| units.iter().any(|unit| unit["spanId"] == request["parentSpanId"])));
    let billed: u64 = requests.iter().map(|span| micro_usd(&attribute(span, "hone.usd")["doubleValue"])).sum();
    assert_eq!(billed, model.billed());
}
