//! Headless Chromium, through its WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use super::{Project, Running, fetch, until};
use crate::outside::free_port;

pub(crate) struct Browser {
    session: String,
    _driver: Running,
}

impl Browser {
    pub(crate) fn start(project: &Project) -> Self {
        let (port, mut command) = (free_port(), Command::new("chromedriver"));
        command.arg(format!("--port={port}")).env("HOME", project.scratch());
        let driver = Running::of(command, &project.scratch());
        driver.until_it_says("started successfully");
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,900",
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let downloads = json!({"download.default_directory": project.root.join("downloads")});
        let options =
            json!({"goog:chromeOptions": {"args": flags, "prefs": downloads}, "goog:loggingPrefs": {"browser": "ALL"}});
        let mut browser = Self { session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let made = browser.call("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session += &format!("/{}", made["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    pub(crate) fn call(&self, route: &str, body: Value) -> Value {
        self.attempt(route, body).unwrap()
    }

    fn attempt(&self, route: &str, body: Value) -> Result<Value, String> {
        let answer = fetch("POST", &format!("{}{route}", self.session), &[], &body.to_string()).unwrap();
        if answer.status == 200 {
            Ok(serde_json::from_str::<Value>(&answer.text).unwrap()["value"].take())
        } else {
            Err(answer.text)
        }
    }

    pub(crate) fn open(&self, url: &str) {
        self.call("/url", json!({"url": url}));
    }

    #[track_caller]
    pub(crate) fn value(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the page has such an element.
    #[track_caller]
    pub(crate) fn find(&self, xpath: &str) -> String {
        let mut found = None;
        until(&format!("the page has {xpath}"), || {
            found = self.attempt("/element", json!({"using": "xpath", "value": xpath})).ok();
            found.is_some()
        });
        format!("/element/{}", found.unwrap().as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn sees(&self, text: &str) {
        self.find(&format!("//main[contains(normalize-space(), \"{text}\")]"));
    }

    /// Follows a link or presses a button with the keyboard.
    #[track_caller]
    pub(crate) fn press(&self, label: &str) {
        self.types(&format!("(//a|//button)[normalize-space() = \"{label}\"]"), "\u{e007}");
    }

    #[track_caller]
    pub(crate) fn types(&self, xpath: &str, keys: &str) {
        self.call(&format!("{}/value", self.find(xpath)), json!({"text": keys}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = fetch("DELETE", &self.session, &[], "");
    }
}
