//! `serve`: its arguments, the lines that it prints, and the signals that stop it.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use cubekv::server::{Options, Server, Tls};
use cubekv::{Error, ErrorKind, Result, Store};
use tokio::signal::unix::{SignalKind, signal};

use super::arguments::{FallbackArguments, size};
use super::replica;

#[derive(Args)]
pub struct Arguments {
    /// Where PostgreSQL clients connect
    #[arg(long, default_value_t = Options::default().pg, value_name = "HOST:PORT", value_parser = address)]
    pg: SocketAddr,
    /// Where the API and the page are
    #[arg(long, default_value_t = Options::default().http, value_name = "HOST:PORT", value_parser = address)]
    http: SocketAddr,
    /// A file that holds the clients' password, in place of the variable CUBEKV_PASSWORD
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Take only TLS connections, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A name that HTTP clients call this server, besides localhost and its IP addresses
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// Answer from cubes even if their source files have changed
    #[arg(long)]
    as_built: bool,
    /// Serve, as built, what is published at s3://BUCKET/PATH or in a folder, with the store as its copy
    #[arg(long, value_name = "URL")]
    follow: Option<String>,
    /// How long to wait between two looks at what is published
    #[arg(long, default_value_t = 1, value_name = "SECONDS", requires = "follow", value_parser = clap::value_parser!(u64).range(1..))]
    follow_every: u64,
    /// Fail rather than read a fact table's files
    #[arg(long)]
    cube_only: bool,
    /// The memory that one query may take, as in 512MB or 4GB [default: 1GB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<usize>,
    /// The time that one query may take
    #[arg(long, default_value_t = Options::default().timeout.as_secs(), value_name = "SECONDS")]
    timeout: u64,
    /// The most clients on each of the two addresses
    #[arg(long, default_value_t = Options::default().connections, value_name = "N")]
    connections: usize,
    #[command(flatten)]
    fallback: FallbackArguments,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    found.ok_or("write a host and a port, as in 127.0.0.1:5433")
}

fn password(file: Option<PathBuf>) -> Result<Option<String>> {
    let Some(file) = file else { return Ok(std::env::var("CUBEKV_PASSWORD").ok()) };
    let text = std::fs::read_to_string(&file)
        .map_err(|error| Error::new(ErrorKind::Io, format!("{}: {error}", file.display())))?;
    Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned()))
}

pub fn run(store: &Store, arguments: Arguments) -> Result<()> {
    let mut options = Options::default();
    (options.pg, options.http, options.hosts) = (arguments.pg, arguments.http, arguments.host);
    (options.as_built, options.cube_only) =
        (arguments.as_built || arguments.follow.is_some(), arguments.cube_only);
    options.fallback = arguments.fallback.endpoint()?;
    (options.timeout, options.connections) = (Duration::from_secs(arguments.timeout), arguments.connections);
    options.memory = arguments.memory.unwrap_or(options.memory);
    options.password = password(arguments.password_file)?;
    options.tls =
        arguments.tls_cert.zip(arguments.tls_key).map(|(certificate, key)| Tls { certificate, key });

    let server = Server::bind(store, options.clone())?;
    let replica = arguments.follow.map(|url| replica::ready(store, &url)).transpose()?;
    let (pg, http) = (server.pg_address()?, server.http_address()?);
    let (cubes, scheme) = (store.cubes()?.len(), if options.tls.is_some() { "https" } else { "http" });
    if let (Some(address), None) = (options.exposed(), &options.tls) {
        eprintln!(
            "notice: rows and HTTP passwords reach {address} unencrypted; give --tls-cert and --tls-key"
        );
    }
    server.run(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        eprintln!("serving {cubes} cube(s) at postgresql://{pg} and {scheme}://{http}");
        replica.into_iter().for_each(|own| replica::follow(own, Duration::from_secs(arguments.follow_every)));
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        eprintln!("stopping when the running queries have finished; Ctrl-C stops now");
        tokio::spawn(async move {
            interrupt.recv().await;
            std::process::exit(130);
        });
        Ok(())
    })
}
