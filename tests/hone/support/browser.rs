//! Drives headless Chromium through its WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use super::http::free_port;
use super::{ChildProcess, Project, fetch, wait_until};

/// WebDriver uses this character for the Enter key.
pub(crate) const ENTER: &str = "\u{e007}";

pub(crate) struct Browser {
    session_url: String,
    _driver: ChildProcess,
}

impl Browser {
    pub(crate) fn start(project: &Project) -> Self {
        let port = free_port();
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("HOME", project.temp_dir());
        let driver = ChildProcess::spawn(command, &project.temp_dir());
        driver.wait_for_output("started successfully");
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,900",
        ];
        if rustix::process::geteuid().is_root() {
            flags.push("--no-sandbox");
        }
        let downloads = json!({"download.default_directory": project.root.join("downloads")});
        let options =
            json!({"goog:chromeOptions": {"args": flags, "prefs": downloads}, "goog:loggingPrefs": {"browser": "ALL"}});
        let mut browser = Self { session_url: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let session = browser.call("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session_url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    /// Sends a WebDriver command to the session, and returns the command's value.
    #[track_caller]
    pub(crate) fn call(&self, route: &str, body: Value) -> Value {
        self.try_call(route, body).unwrap()
    }

    fn try_call(&self, route: &str, body: Value) -> Result<Value, String> {
        let response = fetch("POST", &format!("{}{route}", self.session_url), &[], &body.to_string()).unwrap();
        if response.status == 200 {
            Ok(serde_json::from_str::<Value>(&response.text).unwrap()["value"].take())
        } else {
            Err(response.text)
        }
    }

    pub(crate) fn open(&self, url: &str) {
        self.call("/url", json!({"url": url}));
    }

    /// Evaluates a JavaScript expression in the page.
    #[track_caller]
    pub(crate) fn value(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the page has an element at `xpath`, and returns the element's WebDriver route.
    #[track_caller]
    pub(crate) fn find(&self, xpath: &str) -> String {
        let mut found = None;
        wait_until(&format!("the page has {xpath}"), || {
            found = self.try_call("/element", json!({"using": "xpath", "value": xpath})).ok();
            found.is_some()
        });
        // WebDriver refers to an element by an object whose only value is the element's id.
        let reference = found.unwrap();
        let id = reference.as_object().unwrap().values().next().unwrap();
        format!("/element/{}", id.as_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn sees(&self, text: &str) {
        self.find(&format!("//main[contains(normalize-space(), \"{text}\")]"));
    }

    /// Follows a link or presses a button with the keyboard.
    #[track_caller]
    pub(crate) fn press(&self, label: &str) {
        // The page takes a second press that follows at once for half of a double click.
        std::thread::sleep(std::time::Duration::from_millis(650));
        self.types(&format!("(//a|//button)[normalize-space() = \"{label}\"]"), ENTER);
    }

    #[track_caller]
    pub(crate) fn types(&self, xpath: &str, keys: &str) {
        self.call(&format!("{}/value", self.find(xpath)), json!({"text": keys}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = fetch("DELETE", &self.session_url, &[], "");
    }
}
