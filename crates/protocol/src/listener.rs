//! The HTTP listener of the server and of an agent's metrics endpoint.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use axum::Router;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use config::Config;
use hyper_util::rt::TokioTimer;

use crate::tls::ServerTls;

const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// Thousands of agents may connect in the same second.
const LISTEN_BACKLOG: i32 = 4096;
const MAX_BLOCKING_THREADS: usize = 24;

/// Why a listener cannot start or continue. Each variant has its address.
#[derive(Debug, thiserror::Error)]
pub enum ListenerError {
    /// The address is not loopback, there is no certificate, and `allow_unencrypted` is not set.
    #[error(
        "on {0} all data would cross the network in clear text; \
         listen on 127.0.0.1, or see docs/site.md for certificates and allow_unencrypted"
    )]
    Unencrypted(SocketAddr),
    /// The socket or the runtime failed.
    #[error("cannot listen on {0}: {1}")]
    Io(SocketAddr, io::Error),
}

/// A bound socket, which queues connections until [`Listener::serve`] is called.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<ServerTls>,
}

impl Listener {
    /// Binds `address`. Without `tls` it must be loopback, unless `config` sets `allow_unencrypted`.
    pub fn bind(address: SocketAddr, tls: Option<ServerTls>, config: &Config) -> Result<Self, ListenerError> {
        if tls.is_none() && !address.ip().is_loopback() && !config.allow_unencrypted {
            return Err(ListenerError::Unencrypted(address));
        }
        let bind_socket = || {
            let socket = TcpListener::bind(address)?;
            rustix::net::listen(&socket, LISTEN_BACKLOG)?;
            socket.set_nonblocking(true)?;
            Ok(Self { address: socket.local_addr()?, socket, tls })
        };
        bind_socket().map_err(|cause| ListenerError::Io(address, cause))
    }

    /// The bound address, with the port that the kernel assigned if 0 was requested.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether connections use TLS.
    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// Serves `router` over HTTP/1 on the calling thread, and returns only on a failure.
    pub fn serve(self, router: Router) -> Result<(), ListenerError> {
        let Self { socket, address, tls } = self;
        let accept_connections = async {
            let mut server = axum_server::from_tcp(socket)?.http1_only().first_request_timeout(HEADER_READ_TIMEOUT);
            let mut http = server.http_builder().http1();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_READ_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
            let service = router.into_make_service();
            let tcp_acceptor = NoDelayAcceptor::new();
            match tls.map(|tls| RustlsAcceptor::new(RustlsConfig::from_config(tls.0))) {
                Some(tls_acceptor) => server.acceptor(tls_acceptor.acceptor(tcp_acceptor)).serve(service).await,
                None => server.acceptor(tcp_acceptor).serve(service).await,
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .build();
        runtime
            .and_then(|runtime| runtime.block_on(accept_connections))
            .map_err(|cause| ListenerError::Io(address, cause))
    }
}
