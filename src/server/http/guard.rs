//! Who may ask: the password, and the checks that keep another site's page from using a browser to ask.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use crate::error::{Error, ErrorKind, Result};
use crate::server::{Options, Service};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub async fn check(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let response = match admit(&service.options, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let headers =
        [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    (headers, response).into_response()
}

fn admit(options: &Options, headers: &HeaderMap) -> Result<()> {
    let forbidden = |why: String| Err(Error::new(ErrorKind::Forbidden, why));
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).to_lowercase();
    let host = headers.get(HOST).map(text).unwrap_or_default();
    // Another site can point a name of its own at this address, but cannot make an address its name.
    let known = host.parse::<Authority>().is_ok_and(|host| {
        host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || options
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|own| own.eq_ignore_ascii_case(host.host()))
    });
    if !known {
        return forbidden(format!("this server is not called `{host}`; start it with --host to add a name"));
    }
    if let Some(origin) = headers.get(ORIGIN).map(text)
        && origin.split_once("://").is_none_or(|(_, from)| from != host)
    {
        return forbidden(format!("a page from {origin} may not call this server"));
    }
    let Some(password) = &options.password else { return Ok(()) };
    match credentials(headers) {
        Some((_, given)) if given.as_bytes().ct_eq(password.as_bytes()).into() => Ok(()),
        _ => Err(Error::new(ErrorKind::Password, "give the server's password, by Basic authentication")),
    }
}

/// The user's name and password.
pub fn credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let both = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = both.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some((user.to_owned(), password.to_owned()))
}
