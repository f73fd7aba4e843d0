//! Simulated clients, which ask the providers for one stream after another, through the proxy.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use http::Request;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

use super::providers::{BALANCED, PROVIDERS, Provider};
use super::voice;

pub const TEAM_HEADER: &str = "x-team";

struct Team {
    name: &'static str,
    /// For each provider that it uses.
    clients: usize,
    uses: fn(&Provider) -> bool,
    /// A prompt repeats a sentence 2 to the power of one of these times.
    prompt_sizes: Range<u32>,
}

static TEAMS: [Team; 2] = [
    Team { name: "chat", clients: 3, uses: |_| true, prompt_sizes: 2..11 },
    Team {
        name: "batch",
        clients: 6,
        uses: |provider| provider.name == BALANCED,
        prompt_sizes: 10..12,
    },
];

pub fn start(proxy: SocketAddr) {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    for team in &TEAMS {
        let providers = PROVIDERS.iter().filter(|provider| (team.uses)(provider));
        for provider in providers.flat_map(|provider| std::iter::repeat_n(provider, team.clients)) {
            tokio::spawn(run_client(client.clone(), proxy, team, provider));
        }
    }
}

async fn run_client(
    client: Client<HttpConnector, String>,
    proxy: SocketAddr,
    team: &Team,
    provider: &Provider,
) {
    loop {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(10..300))).await;
        if let Err(error) = send_request(&client, proxy, team, provider).await {
            tracing::debug!("A simulated client failed: {error:#}");
        }
    }
}

async fn send_request(
    client: &Client<HttpConnector, String>,
    proxy: SocketAddr,
    team: &Team,
    provider: &Provider,
) -> anyhow::Result<()> {
    if provider.is_voice() {
        let mut handshake = voice::handshake(proxy, provider)?;
        handshake.headers_mut().insert(TEAM_HEADER, team.name.parse()?);
        let response = client.request(handshake).await?;
        return voice::call(hyper::upgrade::on(response).await?).await;
    }
    let prompt = "How high is the river? ".repeat(1 << fastrand::u32(team.prompt_sizes.clone()));
    let body = serde_json::json!({
        "model": provider.model,
        "stream": true,
        "messages": [{"role": "user", "content": prompt}],
    });
    let request = Request::post(format!("http://{proxy}/{}/v1/chat/completions", provider.name))
        .header(CONTENT_TYPE, "application/json")
        .header(TEAM_HEADER, team.name)
        .body(body.to_string())?;
    client.request(request).await?.collect().await?;
    Ok(())
}
