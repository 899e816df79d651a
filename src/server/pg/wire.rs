//! A connection's bytes: whole messages in, of a bounded size, and pgwire's messages out.
//!
//! Requests are read here, in place. pgwire's reader would buffer a gigabyte before a password,
//! panic on a message that is cut short, and alter text that is not UTF-8.

use std::io;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures::FutureExt;
use pgwire::error::{ErrorInfo, PgWireError};
use pgwire::messages::Message;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::tokio::server::MaybeTls;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::error::{Error, Result};

const BUFFER_BYTES: usize = 8 << 10;

pub struct Wire {
    socket: MaybeTls,
    input: BytesMut,
    pub output: BytesMut,
}

impl From<PgWireError> for Error {
    fn from(error: PgWireError) -> Self {
        Self::invalid(ErrorInfo::from(error).message)
    }
}

/// Text that cannot end a message's string early.
pub fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn fields(severity: &str, code: &str, message: &str) -> Vec<(u8, String)> {
    // libpq drops the connection on a very long message.
    let message = without_nul(&message[..message.floor_char_boundary(BUFFER_BYTES)]);
    vec![(b'S', severity.into()), (b'V', severity.into()), (b'C', code.into()), (b'M', message)]
}

impl Wire {
    pub fn new(socket: MaybeTls, input: BytesMut) -> Self {
        Self { socket, input, output: BytesMut::with_capacity(BUFFER_BYTES) }
    }

    /// The next message's type and body, if all of it has come.
    pub fn buffered(&mut self, most_bytes: usize) -> Result<Option<(u8, BytesMut)>> {
        let Some(&[kind, a, b, c, d]) = self.input.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if !(4..=most_bytes).contains(&length) {
            return Err(Error::limit(format!("a message has {length} bytes, and the limit is {most_bytes}")));
        }
        Ok((self.input.len() > length).then(|| {
            self.input.advance(5);
            (kind, self.input.split_to(length - 4))
        }))
    }

    /// Waits for more bytes. Dropping this future loses none.
    pub async fn fill(&mut self) -> io::Result<()> {
        if self.input.capacity() - self.input.len() < BUFFER_BYTES / 4 {
            self.input.reserve(BUFFER_BYTES);
        }
        match self.socket.read_buf(&mut self.input).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    pub fn put(&mut self, message: impl Message) -> Result<()> {
        Ok(message.encode(&mut self.output)?)
    }

    pub fn put_error(&mut self, severity: &str, error: &Error) -> Result<()> {
        self.put(ErrorResponse::new(fields(severity, error.kind().sqlstate(), &error.to_string())))
    }

    pub fn put_notice(&mut self, notice: &str) -> Result<()> {
        self.put(NoticeResponse::new(fields("NOTICE", "00000", notice)))
    }

    pub fn is_full(&self) -> bool {
        self.output.len() > 8 * BUFFER_BYTES
    }

    /// Sends what has been put. Dropping this future leaves the rest to be sent.
    pub async fn flush(&mut self) -> io::Result<()> {
        let large = self.is_full();
        self.socket.write_all_buf(&mut self.output).await?;
        if large {
            self.output = BytesMut::with_capacity(BUFFER_BYTES);
        }
        self.socket.flush().await
    }

    /// Fails if the client takes too long to read. Mostly it need not be waited for, and no timer is set.
    pub async fn flush_within(&mut self, patience: Duration) -> io::Result<()> {
        match self.flush().now_or_never() {
            Some(done) => done,
            None => Box::pin(timeout(patience, self.flush())).await?,
        }
    }

    /// Tells the client why its connection ends. Closing with its bytes unread could lose that message.
    pub async fn end(&mut self, why: &Error) -> Result<()> {
        self.put_error("FATAL", why)?;
        self.flush().await?;
        self.socket.shutdown().await?;
        Ok(tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await.map(drop)?)
    }
}

/// What is left of a message's body.
pub struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| Error::invalid("a message is cut short"))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N).map(|bytes| std::array::from_fn(|at| bytes[at]))
    }

    pub fn short(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn integer(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        let ended = self.bytes(memchr::memchr(0, self.0).unwrap_or(self.0.len()) + 1)?;
        utf8(&ended[..ended.len() - 1])
    }

    /// Bytes behind their length, or `None` for NULL.
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        usize::try_from(self.integer()?).ok().map(|length| self.bytes(length)).transpose()
    }

    /// Items behind their count.
    pub fn list<T, C: FromIterator<T>>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<C> {
        (0..self.short()?).map(|_| item(self)).collect()
    }
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::data("the text is not UTF-8, which is the only client encoding"))
}
