//! Headless Chromium, for the dashboard.

use std::ops::Deref;

use anyhow::Result;
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;
use tokio::net::TcpStream;

use crate::host::command::isolated;
use crate::host::daemon::Daemon;
use crate::host::packages::{self, CHROMEDRIVER};
use crate::host::port::ReservedPort;
use crate::host::scratch::Scratch;
use crate::wait_for;

const FLAGS: [&str; 7] = [
    "--headless",
    // Its sandbox refuses to run as root.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1500,1150",
];

/// It reaches nothing but loopback, and its processes go when it is dropped.
pub struct Browser {
    client: Client,
    _driver: Daemon,
    _scratch: Scratch,
}

impl Browser {
    pub async fn start() -> Result<Self> {
        packages::require(&[CHROMEDRIVER]).await?;
        let (scratch, port) = (Scratch::new()?, ReservedPort::new()?);
        let mut command = isolated("chromedriver");
        command
            .env("HOME", scratch.path())
            .env("TMPDIR", scratch.path())
            .arg(format!("--port={}", port.address.port()));
        let driver = scratch.spawn("chromedriver", &mut command)?;
        driver.wait_until(|| async { TcpStream::connect(port.address).await.is_ok() }).await?;

        let options = [("goog:chromeOptions".into(), json!({"args": FLAGS}))];
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let client = builder
            .capabilities(options.into_iter().collect())
            .connect(&format!("http://{}", port.address))
            .await?;
        Ok(Self { client, _driver: driver, _scratch: scratch })
    }

    /// Waits until a JavaScript expression is true.
    pub async fn until(&self, condition: &str) -> Result<()> {
        let script = format!("return Boolean({condition})");
        wait_for(condition, || async {
            Ok((self.execute(&script, Vec::new()).await? == true).then_some(()))
        })
        .await
    }

    /// Waits until the element that a CSS selector finds has this text in it.
    pub async fn shows(&self, selector: &str, text: &str) -> Result<()> {
        self.until(&format!(
            "document.querySelector({})?.textContent.includes({})",
            json!(selector),
            json!(text)
        ))
        .await
    }
}

impl Deref for Browser {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
