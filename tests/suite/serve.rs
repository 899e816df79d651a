//! The server as a library, and what it refuses to start with. `tests/clients` has it meet real clients.

use std::io::{Read, Write};
use std::net::TcpStream;

use cubekv::server::{Options, Server, Tls};
use cubekv::{ErrorKind, Result};

use crate::sandbox::{Sandbox, refused};

fn bind(sandbox: &Sandbox, change: impl FnOnce(&mut Options)) -> Result<Server> {
    let mut options = Options::default();
    options.pg.set_port(0);
    options.http.set_port(0);
    change(&mut options);
    Server::bind(&sandbox.store, options)
}

#[test]
fn a_program_can_serve_its_store_and_stop() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "k,v\na,1\na,2\n");
    sandbox.build("dimensions = ['k']\ntables.t = 't.csv'\nmeasures.s = 'sum(v)'").unwrap();
    let server = bind(&sandbox, |_| {}).unwrap();
    let (address, (stop, stopped)) = (server.http_address().unwrap(), tokio::sync::oneshot::channel::<()>());
    let running = std::thread::spawn(|| server.run(stopped));

    let (mut socket, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    write!(socket, "GET /api/cubes/c/get?k=a HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n")
        .unwrap();
    socket.read_to_string(&mut response).unwrap();
    assert!(response.ends_with("\"rows\":[{\"s\":3}]}\n"), "{response}");

    stop.send(()).unwrap();
    running.join().unwrap().unwrap();
}

#[test]
fn only_loopback_goes_without_a_password() {
    let (sandbox, any) = (Sandbox::new(), "0.0.0.0:0".parse().unwrap());
    assert_eq!(Options::default().exposed(), None);
    refused(bind(&sandbox, |options| options.pg = any), &["0.0.0.0", "needs a password"]);
    refused(bind(&sandbox, |options| options.http = any), &["0.0.0.0", "needs a password"]);
    refused(bind(&sandbox, |options| options.password = Some(String::new())), &["password is empty"]);
}

#[test]
fn what_keeps_a_server_from_starting_is_named() {
    let sandbox = Sandbox::new();
    let first = bind(&sandbox, |_| {}).unwrap();
    let taken = first.pg_address().unwrap();
    let error = refused(bind(&sandbox, |options| options.pg = taken), &["cannot listen", &taken.to_string()]);
    assert_eq!(error.kind(), ErrorKind::Io);
    let tls = Tls { certificate: sandbox.write("cert.pem", ""), key: sandbox.write("key.pem", "no key") };
    refused(bind(&sandbox, |options| options.tls = Some(tls)), &["key.pem"]);
    refused(bind(&sandbox, |options| options.connections = 0), &["connections"]);
}
