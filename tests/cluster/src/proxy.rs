//! A proxy on loopback between the operator and the API server, which can be told to misbehave.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Cluster;

/// What the proxy does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weather {
    /// Passes everything on.
    Fair,
    /// Connections that are open stay so, and carry nothing ever again. New ones work.
    Silent,
    /// Cuts the connections, and answers every request with this status.
    Storm(u16),
    /// Cuts the connections, and tells every watch that its resourceVersion is too old.
    Expired,
}

/// A running proxy. Dropping it closes its connections.
pub struct Proxy {
    port: u16,
    weather: watch::Sender<Weather>,
    turned_away: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl Proxy {
    /// Starts in fair weather.
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, tls) = (listener.local_addr()?.port(), acceptor(cluster.dir())?);
        let upstream = cluster.url().trim_start_matches("https://").to_owned();
        let (weather, turned_away) = (watch::Sender::new(Weather::Fair), Arc::default());
        let link =
            Link { upstream, tls, weather: weather.subscribe(), turned_away: Arc::clone(&turned_away) };
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(link.clone().serve(stream));
            }
        });
        Ok(Self { port, weather, turned_away, task })
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// Changes what it does.
    pub fn set(&self, weather: Weather) {
        self.weather.send_replace(weather);
    }

    /// How many requests it has answered itself.
    pub fn turned_away(&self) -> usize {
        self.turned_away.load(Ordering::Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone)]
struct Link {
    upstream: String,
    tls: TlsAcceptor,
    weather: watch::Receiver<Weather>,
    turned_away: Arc<AtomicUsize>,
}

impl Link {
    async fn serve(mut self, mut client: TcpStream) -> Result<()> {
        let weather = *self.weather.borrow_and_update();
        if !matches!(weather, Weather::Fair | Weather::Silent) {
            return self.turn_away(client, weather).await;
        }
        let mut server = TcpStream::connect(&self.upstream).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let turn = async {
            self.weather.changed().await.ok()?;
            self.weather.wait_for(|weather| *weather != Weather::Fair).await.ok().map(|weather| *weather)
        };
        let turned_to = tokio::select! {
            _ = copy_bidirectional(&mut client, &mut server) => None,
            weather = turn => weather,
        };
        if turned_to == Some(Weather::Silent) {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn turn_away(&self, client: TcpStream, weather: Weather) -> Result<()> {
        let mut client = BufReader::new(self.tls.accept(client).await?);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
        let status = |code| json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": format!("the proxy says {code}")});
        let (code, body) = match weather {
            Weather::Storm(code) => (code, status(code)),
            _ if head.contains("watch=true") => (200, json!({"type": "ERROR", "object": status(410)})),
            _ => (503, status(503)),
        };
        self.turned_away.fetch_add(1, Ordering::Relaxed);
        let answer = format!(
            "HTTP/1.1 {code} Weather\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n{body}\n"
        );
        client.write_all(answer.as_bytes()).await?;
        Ok(client.shutdown().await?)
    }
}

/// Has the API server's own certificate, so the operator cannot tell the two apart.
#[expect(deprecated, reason = "the alternative names ring, which is deprecated too, and is what kube uses")]
fn acceptor(dir: &Path) -> Result<TlsAcceptor> {
    let certificate =
        CertificateDer::from_pem_file(dir.join("server.crt")).context("reading the certificate")?;
    let key = PrivateKeyDer::from_pem_file(dir.join("server.key")).context("reading the key")?;
    Ok(Arc::new(ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate], key)?)
        .into())
}
