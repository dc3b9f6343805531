//! TLS: a server's certificate, and an HTTP client with the certificates that it trusts.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A response body may take this many times the timeout of a request's other phases.
const BODY_TIMEOUT_FACTOR: u32 = 30;
const CLIENT_BUFFER_BYTES: usize = 32 << 10;
const PRIVATE_FILE_MODE: u32 = 0o600;
const PUBLIC_FILE_MODE: u32 = 0o644;

/// Why a certificate or its key cannot be loaded or generated.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// The file at this path is missing, or is not PEM.
    #[error("cannot read PEM file {0}: {1}")]
    Read(PathBuf, pem::Error),
    /// The certificate and the private key at these paths are invalid, or do not match.
    #[error("cannot use certificate {0} with private_key {1}: {2}")]
    InvalidKeyPair(PathBuf, PathBuf, rustls::Error),
    /// A host name is invalid, or key generation failed.
    #[error("cannot generate a certificate: {0}")]
    Generate(rcgen::Error),
    /// The generated file cannot be written to this path.
    #[error("cannot write {0}: {1}; set JOBMETER_CONFIG to a config file in a writable directory")]
    Write(PathBuf, io::Error),
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and builds for any target")]
fn create_crypto_provider() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    // If P-384 is offered, rustls selects it, which makes each of a server's hundreds of handshakes a second cost 5×.
    CryptoProvider { kx_groups: vec![kx_group::X25519, kx_group::SECP256R1], ..default_provider() }.into()
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|cause| TlsError::Read(path.into(), cause))
}

/// A certificate chain and its private key, for a [`crate::Listener`].
pub struct ServerTls(pub(crate) Arc<ServerConfig>);

impl ServerTls {
    /// Loads both from PEM files.
    pub fn load(certificate_path: &Path, private_key_path: &Path) -> Result<Self, TlsError> {
        let private_key = PrivateKeyDer::from_pem_file(private_key_path)
            .map_err(|cause| TlsError::Read(private_key_path.into(), cause))?;
        let chain = read_certificates(certificate_path)?;
        let config = ServerConfig::builder_with_provider(create_crypto_provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private_key))
            .map_err(|cause| TlsError::InvalidKeyPair(certificate_path.into(), private_key_path.into(), cause))?;
        Ok(Self(config.into()))
    }
}

fn write_pem_file(path: &Path, content: &str, mode: u32) -> Result<(), TlsError> {
    let write_file = || {
        std::fs::create_dir_all(path.with_file_name(""))?;
        let mut file = File::options().write(true).create(true).truncate(true).mode(PRIVATE_FILE_MODE).open(path)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(content.as_bytes())?;
        file.sync_all()
    };
    write_file().map_err(|cause| TlsError::Write(path.into(), cause))
}

/// Writes a self-signed certificate for `host_names`, and its private key.
pub fn generate_certificate(
    host_names: Vec<String>,
    certificate_path: &Path,
    private_key_path: &Path,
) -> Result<(), TlsError> {
    let key_pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(TlsError::Generate)?;
    let mut parameters = rcgen::CertificateParams::new(host_names).map_err(TlsError::Generate)?;
    parameters.distinguished_name.push(rcgen::DnType::CommonName, "jobmeter");
    let certificate = parameters.self_signed(&key_pair).map_err(TlsError::Generate)?;
    write_pem_file(private_key_path, &key_pair.serialize_pem(), PRIVATE_FILE_MODE)?;
    write_pem_file(certificate_path, &certificate.pem(), PUBLIC_FILE_MODE)
}

/// Builds a client that trusts the certificates in `trusted_path`, or else the system's certificate authorities.
/// It follows no redirect and uses no proxy. `timeout` applies to each phase of a request before the response body.
pub fn build_http_client(trusted_path: Option<&Path>, timeout: Duration) -> Result<ureq::Agent, TlsError> {
    let roots = match trusted_path {
        Some(path) => read_certificates(path)?.iter().map(|der| Certificate::from_der(der).to_owned()).into(),
        None => RootCerts::PlatformVerifier,
    };
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(create_crypto_provider()).root_certs(roots);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .input_buffer_size(CLIENT_BUFFER_BYTES)
        .output_buffer_size(CLIENT_BUFFER_BYTES)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_send_request(Some(timeout))
        .timeout_send_body(Some(timeout))
        .timeout_recv_response(Some(timeout))
        .timeout_recv_body(Some(timeout * BODY_TIMEOUT_FACTOR));
    Ok(config.build().into())
}
