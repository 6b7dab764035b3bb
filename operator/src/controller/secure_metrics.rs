//! `--metrics-secure`: TLS, and a check of each caller with the API server, as controller-runtime does it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use http::{HeaderMap, StatusCode};
use kube::core::Request;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::api::{Api, post_params};

/// Anyone who reaches the port can cause a review, and reviews share the controller's connection.
static REVIEWS: Semaphore = Semaphore::const_new(4);

/// The certificate with which `/metrics` is served.
pub enum Certificate {
    /// One that this process has made.
    SelfSigned(Arc<ServerConfig>),
    /// PEM files. They are read for each connection, so a renewed certificate needs no restart.
    Files {
        /// The certificate, followed by any intermediates.
        chain: PathBuf,
        /// Its private key.
        key: PathBuf,
    },
}

impl Certificate {
    /// Makes a self-signed one.
    pub fn self_signed() -> anyhow::Result<Self> {
        let made = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?;
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        Ok(Self::SelfSigned(server_config(vec![made.cert.der().clone()], key)?))
    }

    pub(super) fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let (chain, key) = match self {
            Self::SelfSigned(config) => return Ok(config.clone().into()),
            Self::Files { chain, key } => (chain, key),
        };
        let (chain_name, key_name) = (chain.display(), key.display());
        let certificates = CertificateDer::pem_file_iter(chain)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read a certificate from {chain_name}"))?;
        let key = PrivateKeyDer::from_pem_file(key)
            .with_context(|| format!("cannot read a private key from {key_name}"))?;
        let config = server_config(certificates, key)
            .with_context(|| format!("cannot serve the certificate {chain_name} with the key {key_name}"))?;
        Ok(config.into())
    }
}

#[expect(deprecated, reason = "the alternative names ring, which is deprecated too, and is what kube uses")]
fn server_config(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> anyhow::Result<Arc<ServerConfig>> {
    Ok(ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key)?.into())
}

/// OK if the request has the bearer token of someone who may get `/metrics`. Otherwise the status to refuse it with.
pub(super) async fn authorize(api: &Api, headers: &HeaderMap) -> anyhow::Result<StatusCode> {
    let credentials =
        headers.get(http::header::AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
    let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Ok(StatusCode::UNAUTHORIZED);
    };
    let Ok(_permit) = REVIEWS.try_acquire() else { return Ok(StatusCode::TOO_MANY_REQUESTS) };
    let caller = review(api, "authentication.k8s.io/v1/tokenreviews", json!({"token": token.trim()})).await?;
    if caller["authenticated"] != true {
        return Ok(StatusCode::UNAUTHORIZED);
    }
    let user = &caller["user"];
    let access = json!({
        "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
        "nonResourceAttributes": {"path": "/metrics", "verb": "get"},
    });
    let verdict = review(api, "authorization.k8s.io/v1/subjectaccessreviews", access).await?;
    Ok(if verdict["allowed"] == true { StatusCode::OK } else { StatusCode::FORBIDDEN })
}

/// Creates a review with this spec, and returns its status.
async fn review(api: &Api, collection: &str, spec: Value) -> anyhow::Result<Value> {
    let body = json!({"spec": spec}).to_string().into_bytes();
    let answer = api.send(Request::new(format!("/apis/{collection}")).create(&post_params(), body)).await?;
    Ok(serde_json::from_str::<Value>(&answer)?.get_mut("status").map(Value::take).unwrap_or_default())
}
