//! Tests the dashboard that `hone ui` serves and the HTML report, by plain requests and in a real browser.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use regex::Regex;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    Browser, ENTER, FakeModel, Project, Reply, Ui, assert_contains, calls, fetch, says, sensible, wait_until,
};

/// This markup sets `window.ran` if a browser treats any of it as more than text. It ends in terminal control codes.
const MARKUP: &str = "</pre></title></textarea></style>\"'><script>ran=1</script><img src=x onerror=ran=1><svg onload=ran=1>{{ root }}\u{202e}\u{9b}2J\u{1b}[2J";

/// Returns a finished project that has markup in the task, in every call and result, in each session's reply, in the
/// harness, and in the deliverable and its name.
fn project_full_of_markup() -> Project {
    let model = FakeModel::new(|request| match (request.role().as_str(), request.turn()) {
        ("rollout", 0) => {
            let name = "<img src=x onerror=ran=1>\".html";
            let content = format!("{MARKUP} {}", request.text().contains("Be exact."));
            calls("write", json!({"file_path": name, "content": content}))
        }
        ("rollout", 1) => calls(MARKUP, json!({"command": MARKUP})),
        ("rollout", _) => {
            let answer = if request.text().contains("Be exact.") { "exactly 4" } else { "5" };
            says(format!("{answer} {MARKUP}"))
        }
        ("propose", _) => {
            let new = "Be exact. </td></table><script>ran=1</script>";
            says(json!({"edits": [{"path": "system.md", "old": "", "new": new}], "notes": MARKUP}))
        }
        ("compose", _) => {
            let decision =
                json!({"candidate": "inv1", "observations": ["inv1.1"], "reason": MARKUP, "verdict": "take"});
            says(json!({"decisions": [decision], "start_from": "inv1"}))
        }
        ("record", _) => {
            let lesson = json!({"cue": MARKUP, "lesson": MARKUP, "evidence": "inv1.1", "confidence": "low"});
            says(json!({"edits": [], "lesson": lesson}))
        }
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "");
    let task = |domain: &str| {
        json!({"domain": domain, "id": "<b>", "prompt": MARKUP, "answer": "secret-4"}).to_string() + "\n"
    };
    project.write("tasks.jsonl", &(task("<svg onload=ran=1>") + &task("d")));
    assert_eq!(project.json("run tasks.jsonl")["tasks"][0]["learned"]["adopted"], true);
    project
}

#[test]
fn only_this_machines_browser_gets_in_and_only_with_the_token() {
    let project = Project::scripted("echo 4", "", "");
    let ui = Ui::start(&project);
    for (path, expected) in [("", "No stream yet"), ("library", "No entry yet"), ("results", "Nothing to evaluate yet")]
    {
        assert_contains(ui.get(path).text, expected);
    }
    assert!(!project.root.join(".hone").exists());
    project.ok("run tasks.jsonl");
    assert_contains(ui.get("").text, "1 of 1 task");

    let note = format!("{}library/d/t1/note", ui.address);
    let other_token = format!("{}/{}/", ui.origin, "0".repeat(32));
    let token_path = &ui.address[ui.origin.len()..];
    let form = ("content-type", "application/x-www-form-urlencoded");
    for (method, url, headers) in [
        ("GET", &ui.origin, vec![]),
        ("GET", &other_token, vec![]),
        ("GET", &ui.address, vec![("host", "rebound.example")]),
        ("GET", &ui.address, vec![("origin", "http://127.0.0.1:1")]),
        ("POST", &note, vec![form]),
        ("POST", &note, vec![form, ("origin", "null")]),
        ("POST", &note, vec![form, ("origin", "http://rebound.example"), ("host", "rebound.example")]),
    ] {
        let refused = fetch(method, url, &headers, "text=forged").unwrap();
        assert_eq!(refused.status, 403, "{url} {headers:?}");
        assert!(!refused.text.contains(token_path), "{url} {headers:?}");
    }
    assert_eq!(ui.get("library/d/t1/note?text=forged").status, 405);
    assert_contains(ui.post("library/d/t1/note", "text=One.%0D%0ATwo.").text, "- On d/t1: One.\n  Two.");
    assert_eq!(project.read("library/d/NOTES.md"), "- On d/t1: One.\n  Two.\n");
    ui.post("library/d/t1/revoke", "text=Too+narrow.");
    assert_contains(ui.get("library/d/t1").text, "Why: Too narrow.");
    assert_contains(ui.get("tasks/1/d/t1").text, "badge revoked");
    for (path, status, expected) in [
        ("streams/9", 400, "here is no stream 9"),
        ("tasks/1/d/t1/select", 400, "no finished rollout select"),
        ("tasks/1/d/t1/base1/download?path=../../hone.yaml", 400, "delivered no file"),
        ("results?stream=x", 400, "is not a stream"),
        ("nowhere", 404, "no such page"),
        ("streams/abc", 400, "no such page"),
        ("library?page=x", 400, "no such page"),
    ] {
        let page = ui.get(path);
        assert_eq!(page.status, status, "{path}: {}", page.text);
        assert!(page.text.contains(expected), "{path}: {}", page.text);
    }
}

#[test]
fn streams_are_steered_with_a_daemon_and_without_one() {
    let stalls = Arc::new(AtomicBool::new(false));
    let model = FakeModel::new({
        let stalls = stalls.clone();
        move |request| if stalls.load(Ordering::SeqCst) { Reply::Stall } else { sensible(request) }
    });
    let project = Project::with_model(&model, "", "");
    project.hone("run tasks.jsonl --max-usd 0.001").exits(5);
    let ui = Ui::start(&project);
    assert_contains(ui.get("streams/1").text, "of a $0.001 cap");
    let paused = project.json("status 1");
    let advised_cap = paused["hint"].as_str().unwrap().rsplit(' ').next().unwrap();
    assert_contains(ui.get("streams/1").text, &format!("step=\"any\" value=\"{advised_cap}\""));
    assert_contains(ui.get("tasks/1/d/t1").text, "badge paused");
    assert_contains(ui.post("streams/1/resume", "max_usd=0.001").text, "cannot resume");
    assert_contains(ui.post("streams/1/resume", "max_usd=lots").text, "is not a cap");
    assert_eq!(ui.post("streams/1/resume", "max_usd=5").status, 200);
    wait_until("the dashboard has run the stream, and given the project up", || {
        let status = project.json("status");
        status["streams"][0]["state"] == "done" && status["owned"] == false
    });

    let _daemon = project.daemon();
    let requests_before = model.requests().len();
    stalls.store(true, Ordering::SeqCst);
    project.ok("enqueue tasks.jsonl");
    wait_until("a request is in flight", || model.requests().len() > requests_before);
    assert_contains(ui.get("tasks/2/d/t1").text, "base1: running");
    assert_contains(ui.post("streams/2/pause", "").text, "Pause now");
    assert_contains(ui.post("streams/2/pause", "now=true").text, "uncertain");
    assert_contains(ui.post("streams/2/cancel", "").text, "1 task cancelled");
    stalls.store(false, Ordering::SeqCst);
    ui.post("streams/2/retry", "");
    ui.process.signal(Signal::INT);
    ui.process.finish().exits(0);
    project.ok("wait 2");
}

#[test]
fn what_a_model_or_a_task_wrote_stays_text_in_pages_downloads_and_the_terminal() {
    let project = project_full_of_markup();
    let pages = Ui::start(&project).crawl();
    project.ok("report --html report.html");
    let report = project.read("report.html");
    let unescaped = Regex::new("<script>|<img|<svg on|[\u{202e}\u{9b}\u{1b}]").unwrap();
    let mut downloads = 0;
    let safe_attachment = Regex::new(r"^attachment; filename\*=UTF-8''[\w%.-]+$").unwrap();
    for (path, page) in &pages {
        assert_contains(page.headers["content-security-policy"].to_str().unwrap(), "default-src 'none'");
        if path.contains("/download") {
            downloads += 1;
            assert_contains(&page.text, MARKUP);
            assert_eq!(page.headers["content-type"], "application/octet-stream");
            assert!(safe_attachment.is_match(page.headers["content-disposition"].to_str().unwrap()));
        } else {
            assert!(!unescaped.is_match(&page.text) && !page.text.contains("secret-4"), "{path}: {}", page.text);
        }
    }
    assert_eq!(downloads, 16);
    assert!(pages.iter().filter(|(_, page)| page.text.contains("&lt;script&gt;ran=1")).count() > 12);

    assert_contains(&report, "&lt;script&gt;ran=1");
    assert_contains(&report, "Harness gain");
    assert!(!unescaped.is_match(&report));
    let external_or_private = format!("<script|<link|href=|url\\(|secret-4|{}", project.root.display());
    assert!(!Regex::new(&external_or_private).unwrap().is_match(&report));
    project.ok("report --html report.html");
    project.hone("report --html hone.yaml").exits(2).says("no report of hone's");

    let task = project.json("report")["tasks"][1]["id"].as_str().unwrap().to_owned();
    for command in ["report", "logs 1", "library list", &format!("show {task}"), &format!("show {task}/final1")] {
        for format in ["", "--json"] {
            let output = project.hone(&format!("{command} {format}")).exits(0);
            let printed = output.stdout + &output.stderr;
            assert!(!printed.contains(['\u{202e}', '\u{9b}', '\u{1b}']), "{command} {format}");
        }
    }
    assert_eq!(project.json(&format!("show {task}"))["prompt"], MARKUP);
}

#[test]
fn a_task_that_crashed_does_not_look_like_a_success() {
    let project = Project::scripted("exit 2", "", "");
    project.ok("solve tasks.jsonl");
    assert_contains(Ui::start(&project).get("streams/1").text, "<span class=\"badge warn\">crashed</span>");
}

#[test]
fn noise_is_marked_and_an_unused_edit_is_marked() {
    let model = FakeModel::new(|request| match (request.role().as_str(), request.turn()) {
        ("rollout", 0) => calls("shell", json!({"command": "echo steady"})),
        ("rollout", 1) => calls("shell", json!({"command": format!("echo one of many lots {}", request.body["seed"])})),
        ("propose", _) => {
            let skill = "---\nname: sums\ndescription: Use when adding.\n---\nAdd.\n";
            says(json!({"edits": [{"path": "skills/sums/SKILL.md", "old": "", "new": skill}], "notes": "n"}))
        }
        _ => sensible(request),
    });
    let project = Project::with_model(&model, "", "k: 2");
    project.ok("run tasks.jsonl");
    let ui = Ui::start(&project);
    let page = ui.get("tasks/1/d/t1/inv1").text;
    let rows = Regex::new(r#"<tr class="([^"]+)">\s+<th scope"#).unwrap();
    let row_classes: Vec<_> = rows.captures_iter(&page).map(|row| row[1].to_owned()).collect();
    assert_eq!(row_classes, ["same", "changed noise"]);
    assert_contains(&page, "class=\"diff unused\"");

    project.ok("gc --older-than 0s");
    assert!(ui.crawl().iter().any(|(_, page)| page.text.contains("has freed this task")));
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_follows_the_demo_live_opens_a_contrast_and_promotes_an_entry() {
    let project = Project::empty();
    project.ok("demo .");
    let ui = Ui::start(&project);
    let browser = Browser::start(&project);
    browser.open(&ui.address);
    browser.sees("No daemon is running");

    // The editor waits for a file named `go`, so that the test has time to see the page show it as running.
    project.replace("editor.sh", "#!/bin/sh", "#!/bin/sh\nuntil [ -e \"$TMPDIR/go\" ]; do sleep 0.1; done");
    let run = project.start("run tasks --k 1 --only ledger-1 --experiment live");
    browser.press("Stream 3");
    browser.press("ledger-1");
    browser.value("window.unreloaded = true");
    browser.find("//*[@aria-label='base1: recorded']/../*[@aria-label='propose-inv1: running']/../*[@aria-label='reflect: waiting']");
    wait_until("the stream is done", || {
        // Each unit has a `TMPDIR` of its own, which hone may remove at any moment.
        let folders = walkdir::WalkDir::new(project.temp_dir()).max_depth(3).into_iter().flatten();
        for folder in folders.filter(|folder| folder.file_name() == "tmp" && folder.path() != project.temp_dir()) {
            let _ = std::fs::write(folder.path().join("go"), "");
        }
        project.json("status 3")["state"] == "done"
    });
    run.finish().exits(0);
    browser.find("//*[@aria-label='reflect: recorded']");
    browser.sees("Review the entry");
    assert_eq!(browser.value("window.unreloaded"), true);

    browser.open(&format!("{}tasks/1/accounting/ledger-1", ui.address));
    browser.types("//a[@class='cite']", ENTER);
    let cited = browser.value("document.querySelector('li:target').id");
    assert_eq!(cited, browser.value("document.querySelector('.cite').textContent"));
    browser.types("//section[@id='propose-dom1']//a[starts-with(., 'Beside')]", ENTER);
    browser.find("//table[@class='beside']//tr[@class='result']");
    browser.sees("NR > 1 { total += $2 }");

    browser.press("Library");
    browser.types("//input[@name='q']", &format!("every row{ENTER}"));
    browser.find("//input[@value='every row']");
    browser.press("ledger-1");
    let before = project.read("harness/scripts/total.sh");
    browser.press("Promote…");
    browser.sees("Nothing has changed yet");
    assert_eq!(project.read("harness/scripts/total.sh"), before);
    // These events submit nothing, and only show whether the page lets each one through.
    let submit = "document.querySelector('form').dispatchEvent(new Event('submit', {bubbles: true, cancelable: true}))";
    browser.value("sessionStorage.clear()");
    assert_eq!(browser.value(&format!("[{submit}, {submit}]")), json!([true, false]));
    browser.press("Merge this change");
    browser.sees("Undo the promotion");
    assert_contains(project.read("harness/scripts/total.sh"), "NR > 1 { total += $2 }");
    browser.press("Undo the promotion…");
    browser.sees("Nothing has changed yet");
    browser.press("Undo this change");
    browser.sees("Promote…");
    assert_eq!(project.read("harness/scripts/total.sh"), before);
    browser.press("Revoke");
    browser.call("/alert/accept", json!({}));
    browser.sees("It is no longer served. It reached");

    browser.press("Results");
    browser.sees("Harness gain");
    let background = || browser.value("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.press("◐");
    assert_ne!(background(), light);
    assert_eq!(browser.call("/se/log", json!({"type": "browser"})), json!([]));
    ui.process.kill();
    browser.find("//*[@id='offline' and not(@hidden)]");
}

#[test]
#[ignore = "needs Chromium"]
fn markup_never_runs_in_a_browser() {
    let project = project_full_of_markup();
    let ui = Ui::start(&project);
    let browser = Browser::start(&project);
    let has_run = || browser.value("'ran' in window || document.querySelector('img, [onload], body script') !== null");
    // This control shows that the markup does run where nothing escapes it.
    project.write("control.html", MARKUP);
    browser.open(&format!("file://{}/control.html", project.root.display()));
    assert_eq!(browser.value("window.ran"), 1);

    project.ok("report --html report.html");
    let mut urls = vec![format!("file://{}/report.html", project.root.display())];
    urls.extend(ui.crawl().into_iter().map(|(path, _)| format!("{}{path}", ui.address)));
    for url in urls {
        browser.open(&url);
        assert_eq!(has_run(), false, "{url}");
    }
    wait_until("the deliverable is saved, not shown", || {
        let downloads = project.files("downloads");
        downloads.iter().any(|(name, file)| name.ends_with(".html") && file.starts_with(MARKUP.as_bytes()))
    });
}
