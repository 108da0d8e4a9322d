//! Headless Chromium, driven through the pipe of its DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Chromium reads commands from descriptor 3 and answers on 4. One that hangs is ended.
const LAUNCH: &str = r#"exec timeout 180 chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update \
                     --disable-dev-shm-usage --remote-debugging-pipe";

/// One tab.
#[derive(Debug)]
pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// With the `chromium` on the path. Without one the calling test is skipped, or fails in CI.
    pub fn start() -> Option<Self> {
        if Command::new("chromium").arg("--version").output().is_err() {
            crate::skip("needs chromium on the PATH");
            return None;
        }
        let profile = TempDir::new().expect("a temporary folder");
        let mut process = Command::new("sh")
            .args(["-c", LAUNCH, "sh"])
            .args(FLAGS.split_whitespace())
            .arg(format!("--user-data-dir={}", profile.path().display()))
            // As root it does not start with its sandbox.
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("a shell starts");
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut browser = Self {
            process,
            answers,
            session: None,
            calls: 0,
            events: Vec::new(),
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        Some(browser)
    }

    /// Loads a file.
    pub fn open(&mut self, file: &Path) {
        let url = format!("file://{}", file.display());
        self.loading(|browser| _ = browser.call("Page.navigate", json!({"url": url})));
    }

    /// Clicks a link, and waits for the page that it leads to.
    pub fn follow(&mut self, element: &str) {
        self.loading(|browser| browser.click(element));
    }

    /// Presses the mouse on the element that a JavaScript expression gives.
    pub fn click(&mut self, element: &str) {
        let middle = self.evaluate(&format!(
            "{{ const it = {element}; it.scrollIntoView({{block: 'center', inline: 'center'}});
                const box = it.getBoundingClientRect();
                [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let mut answer =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// The addresses that pages have asked for.
    pub fn requests(&self) -> Vec<&str> {
        let sent = self.events.iter().filter(|it| it["method"] == "Network.requestWillBeSent");
        sent.filter_map(|event| event["params"]["request"]["url"].as_str()).collect()
    }

    /// Exceptions, failed requests, and all that was logged.
    pub fn complaints(&self) -> Vec<&Value> {
        let kinds = [
            "Runtime.exceptionThrown",
            "Runtime.consoleAPICalled",
            "Log.entryAdded",
            "Network.loadingFailed",
        ];
        self.events.iter().filter(|it| kinds.iter().any(|&kind| it["method"] == kind)).collect()
    }

    fn loading(&mut self, cause: impl FnOnce(&mut Self)) {
        let before = self.events.len();
        cause(self);
        let is_loaded = |events: &[Value]| {
            let asked = events.iter().find(|it| it["method"] == "Network.requestWillBeSent");
            let of_page = |it: &&Value| {
                asked.is_some_and(|asked| asked["params"]["loaderId"] == it["params"]["loaderId"])
            };
            events.iter().filter(of_page).any(|it| it["params"]["name"] == "load")
        };
        while !is_loaded(&self.events[before..]) {
            let event = self.receive();
            self.events.push(event);
        }
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.send(method, parameters).expect("Chromium listens");
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn send(&mut self, method: &str, parameters: Value) -> std::io::Result<()> {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.process
            .stdin
            .as_ref()
            .expect("it is piped")
            .write_all(format!("{message}\0").as_bytes())
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).expect("the pipe can be read");
        let message = bytes.strip_suffix(&[0]).expect("Chromium answers before it ends");
        serde_json::from_slice(message).expect("it speaks JSON")
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = None;
        // It may have ended already.
        let _ = self.send("Browser.close", json!({}));
        let _ = self.process.wait();
    }
}
