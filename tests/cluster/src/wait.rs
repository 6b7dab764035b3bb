//! Waiting for a condition.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep, timeout_at};

const DEADLINE: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

static TIMED_OUT: AtomicBool = AtomicBool::new(false);

/// Polls `check` until it returns `Some`, for at most 60 s. An error counts as "not yet", and the last
/// one is reported if time runs out.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    eventually_within(DEADLINE, what, check).await
}

/// [`eventually`], for what may rightly take longer.
pub async fn eventually_within<T>(
    patience: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    let deadline = started + patience;
    let mut last_error = String::new();
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(Some(value))) => return Ok(value),
            Ok(Err(error)) => last_error = format!("; last error: {error:#}"),
            Ok(Ok(None)) | Err(_) => {}
        }
        // Each poll costs the API server CPU time, so a long wait polls less often.
        sleep((started.elapsed() / 5).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
    TIMED_OUT.store(true, Ordering::Relaxed);
    bail!("not within {patience:?}: {what}{last_error}")
}

/// Whether any wait of this process has run out. A test that fails through `?` does not panic, so this
/// is the only sign that its logs are wanted.
pub fn any_timed_out() -> bool {
    TIMED_OUT.load(Ordering::Relaxed)
}
