//! Says why object storage failed. A server's reply can repeat the request's credentials, and a
//! client's error the endpoint's, so neither is passed on whole.

use object_store::Error as Failure;

use crate::error::{Error, ErrorKind};

const CREDENTIALS: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
const ADDRESS: &str = "check the name, AWS_REGION and AWS_ENDPOINT_URL";

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let text = failure.to_string();
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
        let code = code.filter(|code| code.bytes().all(|next| next.is_ascii_alphabetic()));
        let causes = std::iter::successors(Some(&failure as &dyn std::error::Error), |cause| cause.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let cause = match cause.split_once("status code: ") {
            Some((_, status)) => status.split(':').next().unwrap_or_default(),
            None => cause.split("http").next().unwrap_or_default().trim_end(),
        };
        let (kind, message) = match (&failure, code) {
            (_, Some("NoSuchBucket")) => (ErrorKind::Io, format!("there is no such bucket; {ADDRESS}")),
            _ if text.contains("/latest/api/token") => {
                (ErrorKind::Io, format!("the storage needs credentials; {CREDENTIALS}"))
            }
            (Failure::NotFound { .. }, _) => (ErrorKind::NotFound, "there is no such object".to_owned()),
            (Failure::Precondition { .. } | Failure::AlreadyExists { .. }, _) => {
                (ErrorKind::Busy, "it changed meanwhile; try again".to_owned())
            }
            _ if cause.starts_with("401") || cause.starts_with("403") => (
                ErrorKind::Io,
                format!("the storage refuses access ({}); {CREDENTIALS}", code.unwrap_or(cause)),
            ),
            (_, Some(code)) => (ErrorKind::Io, format!("the storage failed: {cause} ({code})")),
            _ => (ErrorKind::Io, format!("the storage failed: {cause}; if that lasts, {ADDRESS}")),
        };
        Self::new(kind, message)
    }
}
