//! The PostgreSQL protocol: from a socket to a client that has logged in, and cancellation.
//!
//! pgwire negotiates TLS and the version, checks SCRAM and encodes replies. `connection` has the rest.

mod answer;
mod catalog;
mod connection;
mod parameter;
mod rows;
mod settings;
mod statement;
mod value;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use pgwire::api::auth::sasl::SCRAM_SHA_256_METHOD;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramServerAuth, gen_salted_password, random_nonce};
use pgwire::api::auth::{Password, protocol_negotiation};
use pgwire::api::{ClientInfo, PidSecretKeyGenerator, RandomPidSecretKeyGenerator};
use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::startup::{Authentication, BackendKeyData, SecretKey};
use pgwire::tokio::server::negotiate_tls;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
use self::settings::Settings;
use self::wire::{Body, Wire};
use super::{Admission, PATIENCE, Service};
use crate::error::{Error, ErrorKind, Result};

/// The size of a message from a client that has not logged in.
const MOST_LOGIN_BYTES: usize = 10_000;

/// What stops a client's running query.
type Running = Arc<Mutex<CancellationToken>>;

pub struct Front {
    service: Arc<Service>,
    /// Salted, as SCRAM keeps it.
    password: Option<Password>,
    keys: RandomPidSecretKeyGenerator,
    clients: Mutex<HashMap<i32, (SecretKey, Running)>>,
}

/// A client that has asked to log in.
struct Arrival {
    wire: Wire,
    parameters: Vec<(String, String)>,
    key: (i32, SecretKey),
    encrypted: bool,
}

impl Front {
    pub fn new(service: &Arc<Service>) -> Self {
        let salted = |password: &String| {
            let salt = random_nonce().into_bytes();
            Password::new(Some(salt.clone()), gen_salted_password(password, &salt, SCRAM_ITERATIONS))
        };
        let (password, (keys, clients)) = (service.options.password.as_ref().map(salted), Default::default());
        Self { service: service.clone(), password, keys, clients }
    }

    pub async fn serve(self: Arc<Self>, socket: TcpStream, place: Admission) {
        let arriving = self.service.closing.run_until_cancelled(timeout(PATIENCE, self.arrive(socket)));
        let Some(Ok(Some(mut client))) = arriving.await else { return };
        let ended = match timeout(PATIENCE, self.log_in(&mut client, &place)).await {
            Ok(Ok(settings)) => {
                let ((process, secret), running) = (client.key, Running::default());
                self.clients.lock().insert(process, (secret, running.clone()));
                let ended = Connection::new(&self.service, &mut client.wire, settings, running).run().await;
                self.clients.lock().remove(&process);
                ended
            }
            Ok(Err(refusal)) => Err(refusal),
            Err(_) => Ok(()),
        };
        drop(place);
        if let Err(why) = ended {
            _ = timeout(PATIENCE / 20, client.wire.end(&why)).await;
        }
    }

    /// `None` if it is no client, or came only to cancel a query.
    async fn arrive(&self, socket: TcpStream) -> Option<Arrival> {
        let mut framed = negotiate_tls::<()>(socket, self.service.tls.clone()).await.ok()??;
        match framed.next().await?.ok()? {
            Request::Startup(startup) => {
                protocol_negotiation(&mut framed, &startup).await.ok()?;
                let (key, encrypted) = (self.keys.generate(&framed), framed.is_secure());
                let (parts, parameters) = (framed.into_parts(), startup.parameters.into_iter().collect());
                Some(Arrival { wire: Wire::new(parts.io, parts.read_buf), parameters, key, encrypted })
            }
            Request::CancelRequest(request) => {
                let clients = self.clients.lock();
                let (secret, running) = clients.get(&request.pid)?;
                secret.eq_value(&request.secret_key).then(|| running.lock().cancel());
                None
            }
            _ => None,
        }
    }

    async fn log_in(&self, client: &mut Arrival, place: &Admission) -> Result<Settings> {
        place.as_ref().map_err(Error::clone)?;
        if self.service.tls.is_some() && !client.encrypted {
            return Err(Error::new(ErrorKind::Forbidden, "this server takes only TLS; set sslmode=require"));
        }
        if let Some(password) = &self.password {
            check_password(&mut client.wire, password.clone()).await?;
        }
        let settings = Settings::new(&client.parameters)?;
        client.wire.put(Authentication::Ok)?;
        settings.reported().try_for_each(|status| client.wire.put(status))?;
        client.wire.put(BackendKeyData::new(client.key.0, client.key.1.clone()))?;
        Ok(settings)
    }
}

async fn check_password(wire: &mut Wire, password: Password) -> Result<()> {
    let wrong = || Error::new(ErrorKind::Password, "the password is wrong");
    let mut ask = async |question| -> Result<_> {
        wire.put(question)?;
        wire.flush().await?;
        loop {
            match wire.buffered(MOST_LOGIN_BYTES)? {
                Some((b'p', reply)) => return Ok(reply),
                Some(_) => return Err(wrong()),
                None => wire.fill().await?,
            }
        }
    };
    let first = ask(Authentication::SASL(vec![SCRAM_SHA_256_METHOD.to_owned()])).await?;
    let mut first = Body(&first);
    let (_mechanism, first) = (first.text()?, first.value()?.ok_or_else(wrong)?);
    let (challenge, check) = ScramServerAuth::new().on_client_first_message(first, password)?;
    let proof = ask(Authentication::SASLContinue(challenge.into())).await?;
    wire.put(Authentication::SASLFinal(check.on_client_final_message(&proof).map_err(|_| wrong())?.into()))
}
