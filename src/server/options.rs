//! Where a server listens, whom it lets in, and its limits.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pgwire::tokio::TlsAcceptor;
use pgwire::tokio::tokio_rustls::rustls::ServerConfig;
use pgwire::tokio::tokio_rustls::rustls::crypto::ring;
use pgwire::tokio::tokio_rustls::rustls::pki_types::pem::PemObject;
use pgwire::tokio::tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::error::{Error, Place, Result};
use crate::sql::Fallback;

const MOST_CONNECTIONS: usize = 100_000;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(7 * 86_400);

/// A server's settings. The defaults let in only this machine.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where PostgreSQL clients connect. Port 0 takes a free one.
    pub pg: SocketAddr,
    /// Where the API and the page are.
    pub http: SocketAddr,
    /// What every client must give, under any user name. Any address but loopback needs one.
    pub password: Option<String>,
    /// With this, both addresses take only encrypted connections.
    pub tls: Option<Tls>,
    /// The names that HTTP clients may call the server, besides `localhost` and IP addresses.
    pub hosts: Vec<String>,
    /// Whether cubes answer as they were built, whatever has become of their files.
    pub as_built: bool,
    /// Whether it is an error for a query to read a fact table's files.
    pub cube_only: bool,
    /// Where the queries go that would read a cube's fact files.
    pub fallback: Option<Fallback>,
    /// The bytes that one query may take.
    pub memory: usize,
    /// The time that one query may take.
    pub timeout: Duration,
    /// The most clients on each of the two addresses.
    pub connections: usize,
}

/// A server's PEM files.
#[derive(Clone, Debug)]
pub struct Tls {
    /// Its certificate, and then any that vouch for it.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            pg: (Ipv4Addr::LOCALHOST, 5433).into(),
            http: (Ipv4Addr::LOCALHOST, 7070).into(),
            password: None,
            tls: None,
            hosts: Vec::new(),
            as_built: false,
            cube_only: false,
            fallback: None,
            memory: 1 << 30,
            timeout: Duration::from_secs(60),
            connections: 200,
        }
    }
}

impl Options {
    /// One of its addresses that other machines can reach, if there is any.
    pub fn exposed(&self) -> Option<SocketAddr> {
        [self.pg, self.http].into_iter().find(|address| !address.ip().is_loopback())
    }

    pub(super) fn check(&self) -> Result<()> {
        Err(Error::invalid(match (self.exposed(), self.password.as_deref()) {
            (_, Some("")) => "the password is empty".to_owned(),
            (Some(address), None) => format!(
                "other machines can reach {address}, so it needs a password; set CUBEKV_PASSWORD or give --password-file"
            ),
            _ if !(1..=MOST_CONNECTIONS).contains(&self.connections) => {
                format!("the connections must number from 1 to {MOST_CONNECTIONS}")
            }
            _ if self.timeout.is_zero() || self.timeout > LONGEST_TIMEOUT => {
                "the timeout must be more than zero, and at most a week".to_owned()
            }
            _ => return Ok(()),
        }))
    }
}

impl Tls {
    pub(super) fn acceptor(&self) -> Result<TlsAcceptor> {
        let chain = CertificateDer::pem_file_iter(&self.certificate).and_then(Iterator::collect);
        let chain: Vec<_> = chain.map_err(Error::invalid).at(&self.certificate)?;
        let key = PrivateKeyDer::from_pem_file(&self.key).map_err(Error::invalid).at(&self.key)?;
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, and pgwire's SCRAM needs it already"
        )]
        let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()));
        let config = config.with_safe_default_protocol_versions().map_err(Error::invalid)?;
        let config = config.with_no_client_auth().with_single_cert(chain, key);
        let mut config = config.map_err(Error::invalid).at(&self.certificate)?;
        config.alpn_protocols = vec![b"postgresql".into(), b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}
