//! The thin layer of I/O around [`crate::plan`]: watches feed the cache, and one loop acts on it.

pub mod api;
mod cache;
pub mod client;
mod metrics;
mod pass;
pub(crate) mod raw;
mod reset;
mod server;
mod survey;
pub mod watches;

use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;

pub use self::cache::Cache;
use self::metrics::Metrics;
use self::pass::Reconciler;
use crate::world::{Settings, World};

/// How to run the operator.
pub struct Options {
    /// Where `/metrics` listens; `0` for nowhere.
    pub metrics_address: String,
    /// Where `/healthz` and `/readyz` listen; `0` for nowhere.
    pub health_address: String,
    /// What the plan needs to know.
    pub settings: Settings,
}

/// Runs until SIGTERM or SIGINT. Stopping in mid-pass is as harmless as a crash.
pub async fn run(client: kube::Client, options: Options) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for SIGINT")?;
    let cache = Rc::new(Cache::new(World::new(options.settings)));
    let metrics = Rc::new(Metrics::new());
    let same_address = options.metrics_address == options.health_address;
    for address in
        [&options.health_address].into_iter().chain((!same_address).then_some(&options.metrics_address))
    {
        if let Some(listener) = server::bind(address).await? {
            spawn_local(server::serve(listener, cache.clone(), metrics.clone()));
        }
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");

    let reconciler = Reconciler::new(api::Api::new(client), cache, metrics);
    tokio::select! {
        () = reconciler.run() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopped");
    Ok(())
}

/// The pause after so many failures in a row. It stays short, to act soon after an outage ends.
fn back_off(failures: u32) -> Duration {
    let longest = Duration::from_secs(4).min(Duration::from_millis(125) * (1 << failures.min(8)));
    longest.mul_f64(0.75 + fastrand::f64() / 4.0)
}
