//! The HTTP port: probes, metrics and Apache's commands.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::{Deserializer, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use zabra_auth::{Caller, Users};

use super::commands::{Access, Arguments, COMMANDS, merged};
use super::login_throttle::FAILURE_INTERVAL;
use super::{HttpLogins, Inspector, Source, metrics};
use crate::backup::{self, Provider};
use crate::listen::{ListenError, Listener, Strangers};

/// For a connection, which carries one request.
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 16 << 10;

/// The source addresses of a process on this host. A service mesh's sidecar forwards other hosts'
/// connections from another loopback address, such as 127.0.0.6.
const LOCAL_ADDRESSES: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

type Shared<S> = State<Arc<Inspector<S>>>;

impl<S: Source> Inspector<S> {
    /// Opens the HTTP ports that the settings name, and serves them on the current runtime.
    pub fn serve_http(self: &Arc<Self>, backups: Provider) -> Result<(), ListenError> {
        let ports = &self.settings.ports;
        if let Some(address) = &ports.metrics {
            tokio::spawn(serve(address.bind()?, self.metrics_route()));
        }
        let back_up = get(|state, address, request| back_up(state, address, backups, request));
        let routes = self.routes().route(backup::HTTP_PATH, back_up.with_state(self.clone()));
        match ports.http.as_ref().map(|address| address.bind()) {
            Some(Ok(listener)) => drop(tokio::spawn(serve(listener, routes))),
            Some(Err(error))
                if ports.http_is_default && error.cause.kind() == ErrorKind::AddrInUse =>
            {
                tracing::warn!("running without HTTP: {error}");
            }
            Some(Err(error)) => return Err(error),
            None => {}
        }
        Ok(())
    }

    /// Everything on the HTTP port but backups.
    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/livez", get("ok\n"))
            .route("/readyz", get(ready))
            .route("/commands", get(list_commands))
            .route("/commands/", get(list_commands))
            .route("/commands/{name}", any(run_command))
            .with_state(self.clone())
            .merge(self.metrics_route())
    }

    fn metrics_route(self: &Arc<Self>) -> Router {
        Router::new().route("/metrics", get(scrape)).with_state(self.clone())
    }

    /// Takes Apache's `Authorization: digest user:password`. A throttled `address` gets the same
    /// status for any password.
    fn check_super_user(&self, headers: &HeaderMap, address: IpAddr) -> Result<(), StatusCode> {
        let header = headers.get(header::AUTHORIZATION).ok_or(StatusCode::UNAUTHORIZED)?;
        let login = header.as_bytes().strip_prefix(b"digest ").ok_or(StatusCode::UNAUTHORIZED)?;
        let HttpLogins { throttle, counters } = &mut *self.lock_http_logins();
        let now = self.started.elapsed();
        counters.handle_time(now);
        if throttle.is_throttled(address, now) {
            counters.fail_login(address, "too many HTTP logins from this address have failed");
            return Err(StatusCode::TOO_MANY_REQUESTS);
        }
        let mut caller = Caller::anonymous(address);
        let authenticator = self.credentials.authenticator();
        let logged_in = authenticator.authenticate(&mut caller, "digest", login, &Users::default());
        if logged_in.is_ok() && caller.is_super() {
            throttle.record_success(address);
            return Ok(());
        }
        throttle.record_failure(address, now);
        let cause =
            "the HTTP Authorization header does not match DigestAuthenticationProvider.superDigest";
        counters.fail_login(address, cause);
        Err(StatusCode::FORBIDDEN)
    }

    /// Whether the caller may see settings and addresses.
    fn check_local(&self, headers: &HeaderMap, address: IpAddr) -> Result<(), StatusCode> {
        if self.settings.ports.http_is_explicit || LOCAL_ADDRESSES.contains(&address) {
            return Ok(());
        }
        self.check_super_user(headers, address)
    }
}

/// `axum::serve` would bound neither the number of connections nor their age.
async fn serve(listener: Listener, routes: Router) {
    tracing::info!(address = %listener.address, "listening for HTTP");
    let mut connections = Strangers::default();
    loop {
        tokio::select! {
            (socket, address) = listener.accept() => {
                let connection = answer_http(socket, address.ip(), routes.clone());
                connections.spawn(tokio::time::timeout(DEADLINE, connection));
            }
            _ = connections.next() => {}
        }
    }
}

/// Answers the one request of a connection.
pub async fn answer_http(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    caller_address: IpAddr,
    routes: Router,
) -> hyper::Result<()> {
    let routes = routes.layer(Extension(caller_address.to_canonical()));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    connection.with_upgrades().await
}

async fn ready<S: Source>(State(inspector): Shared<S>) -> (StatusCode, String) {
    let state = inspector.source.report().await.status.state;
    let code = if state.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (code, format!("{state:?}\n"))
}

async fn scrape<S: Source>(State(inspector): Shared<S>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], inspector.metrics().await)
}

/// The upgrade frees the connection from the deadline, and from this thread.
async fn back_up<S: Source>(
    State(inspector): Shared<S>,
    Extension(address): Extension<IpAddr>,
    backups: Provider,
    request: Request,
) -> Result<impl IntoResponse, StatusCode> {
    inspector.settings.ports.http_backups_enabled.ok_or(StatusCode::NOT_IMPLEMENTED)?;
    inspector.check_super_user(request.headers(), address)?;
    if request.headers().get(header::UPGRADE).is_none_or(|to| to != backup::HTTP_UPGRADE) {
        return Err(StatusCode::UPGRADE_REQUIRED);
    }
    tokio::spawn(async move {
        if let Ok(connection) = hyper::upgrade::on(request).await {
            backups.serve(TokioIo::new(connection)).await;
        }
    });
    let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, backup::HTTP_UPGRADE)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers))
}

async fn list_commands() -> Response {
    json_response(StatusCode::OK, &json!({ "commands": COMMANDS.map(|(name, ..)| name) }))
}

async fn run_command<S: Source>(
    State(inspector): Shared<S>,
    Extension(address): Extension<IpAddr>,
    Path(asked): Path<String>,
    Query(arguments): Query<Arguments>,
    headers: HeaderMap,
) -> Response {
    let refuse =
        |code, error: &str| json_response(code, &json!({ "command": asked, "error": error }));
    let known = COMMANDS.into_iter().find(|(name, short, _)| [*name, *short].contains(&&*asked));
    let Some((name, _, access)) = known else {
        return refuse(StatusCode::NOT_FOUND, &format!("Unknown command: {asked}"));
    };
    let permission = match access {
        Access::Replaced(advice) => return refuse(StatusCode::NOT_IMPLEMENTED, advice),
        Access::Open => Ok(()),
        Access::Local => inspector.check_local(&headers, address),
        Access::SuperUser => inspector.check_super_user(&headers, address),
    };
    if let Err(code) = permission {
        let login = "the header Authorization: digest SUPERUSER:PASSWORD";
        let error = match access {
            _ if code == StatusCode::TOO_MANY_REQUESTS => {
                format!("Too many failed logins from {address}; retry in {FAILURE_INTERVAL:?}")
            }
            Access::Local => {
                format!("From another host, this command needs admin.enableServer=true or {login}")
            }
            _ => format!("This command needs {login}"),
        };
        return refuse(code, &error);
    }
    let (mut fields, error) = match inspector.command(name, arguments).await {
        Ok(fields) => (fields, None),
        Err(error) => (Value::Null, Some(error)),
    };
    // Probes use the rest of the `leader` command.
    if let Some(leader_host) = fields.get_mut("leader_ip")
        && inspector.check_local(&headers, address).is_err()
    {
        *leader_host = Value::Null;
    }
    json_response(StatusCode::OK, &merged(fields, json!({ "command": name, "error": error })))
}

/// Writes `"error" : null`, with Apache's spaces, because health checks grep for such text.
fn json_response(code: StatusCode, body: &Value) -> Response {
    let spaced = |line: &str| {
        let mut strings = Deserializer::from_str(line).into_iter::<String>();
        let end = if matches!(strings.next(), Some(Ok(_))) { strings.byte_offset() } else { 0 };
        let (key, rest) = line.split_at(end);
        format!("{key}{}{rest}\n", if rest.starts_with(':') { " " } else { "" })
    };
    let text: String = format!("{body:#}").lines().map(spaced).collect();
    (code, [(header::CONTENT_TYPE, "application/json")], text).into_response()
}
