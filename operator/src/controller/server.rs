//! `/healthz`, `/readyz` and `/metrics`.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use super::Shared;

const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const NOT_SYNCED: &str = "the cluster has not been read yet; if this lasts, see the log\n";

/// Takes addresses as Go does: `:8080` is every interface, and `0` is none.
pub async fn bind(address: &str) -> anyhow::Result<Option<TcpListener>> {
    let listener = match (address, address.strip_prefix(':')) {
        ("0" | "", _) => return Ok(None),
        (_, Some(port)) => match TcpListener::bind(format!("[::]:{port}")).await {
            Ok(listener) => Ok(listener),
            Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
        },
        _ => TcpListener::bind(address).await,
    };
    listener.map(Some).with_context(|| format!("cannot listen on {address}"))
}

pub async fn serve(listener: TcpListener, shared: Rc<Shared>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let shared = shared.clone();
        let service = service_fn(move |request: Request<_>| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &shared)))
        });
        tokio::task::spawn_local(async move {
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).keep_alive(false).max_buf_size(16 * 1024);
            let _ = server.serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

fn answer(path: &str, shared: &Shared) -> Response<String> {
    let Shared { cache, leadership, metrics, .. } = shared;
    let (status, body) = match path {
        "/metrics" => {
            let text = metrics.encode(&cache.world.borrow(), leadership.is_held(), cache.failures().len());
            (StatusCode::OK, text)
        }
        "/readyz" => match shared.failures() {
            failures if !failures.is_empty() => (StatusCode::SERVICE_UNAVAILABLE, failures.join("\n") + "\n"),
            _ if !cache.has_synced() => (StatusCode::SERVICE_UNAVAILABLE, NOT_SYNCED.into()),
            _ => (StatusCode::OK, "ok\n".into()),
        },
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "not found\n".into()),
    };
    let type_ = if path == "/metrics" { OPEN_METRICS } else { TEXT };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(http::header::CONTENT_TYPE, HeaderValue::from_static(type_));
    response
}
