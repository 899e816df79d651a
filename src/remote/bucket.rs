//! A bucket of S3-compatible storage, or a folder that stands for one.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{
    BackoffConfig, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion,
};
use parking_lot::Mutex;
use rayon::prelude::*;
use tokio::io::AsyncWriteExt;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::error::{Error, ErrorKind, Result};
use crate::model::{Reach, check_url};

/// The transfers that run at once.
const TRANSFERS: usize = 8;
/// A larger object is sent in parts of this size.
const PART_BYTES: usize = 16 << 20;
/// Ranges this close are asked for as one.
const GAP_BYTES: u64 = 256 << 10;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().thread_name("storage").enable_all().build().expect("threads can be started")
});

#[derive(Clone)]
pub struct Bucket(Arc<dyn ObjectStore>);

/// One state of an object. Reading it fails once it has been replaced.
#[derive(Clone)]
pub struct Object {
    pub bucket: Bucket,
    pub key: String,
    pub bytes: u64,
    pub etag: Option<String>,
}

/// A request that is under way.
pub struct Pending<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Pending<T> {
    fn start(request: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(RUNTIME.spawn(request))
    }

    pub fn wait(self) -> Result<T> {
        futures::executor::block_on(self.0).map_err(std::io::Error::from)?
    }
}

/// Runs transfers, which mostly wait, on threads of their own.
pub fn in_parallel<J: Sync, T: Send>(jobs: &[J], each: impl Fn(&J) -> Result<T> + Sync) -> Result<Vec<T>> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(TRANSFERS).build();
    let threads = threads.map_err(|error| Error::new(ErrorKind::Io, error))?;
    threads.install(|| jobs.par_iter().with_max_len(1).map(&each).collect())
}

fn connect(bucket: &str) -> Result<Bucket> {
    let retry = RetryConfig {
        backoff: BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() },
        max_retries: 10,
        retry_timeout: Duration::from_secs(120),
    };
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
    let endpoint = builder.get_config_value(&AmazonS3ConfigKey::Endpoint);
    let plain = endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
    if endpoint.is_some_and(|endpoint| !url::Url::parse(&endpoint).is_ok_and(|url| url.has_host())) {
        return Err(Error::invalid("AWS_ENDPOINT_URL must start with https:// or http://"));
    }
    Ok(Bucket(Arc::new(if plain { builder.with_allow_http(true) } else { builder }.build()?)))
}

fn parsed(key: &str) -> Result<Key> {
    Key::parse(key).map_err(Error::invalid)
}

impl Bucket {
    /// The bucket of an `s3://` URL or of a folder's path, and the key that follows it.
    pub fn open(url: &str) -> Result<(Self, String)> {
        static OPEN: Mutex<BTreeMap<String, Bucket>> = Mutex::new(BTreeMap::new());
        check_url(url)?;
        if Reach::of(url) == Reach::Disk {
            let path = std::path::absolute(url)?;
            let known = path.ancestors().find(|above| above.exists()).unwrap_or(&path);
            let folder = LocalFileSystem::new_with_prefix(known)?.with_automatic_cleanup(true);
            let key = path.strip_prefix(known).unwrap_or(&path).to_string_lossy();
            return Ok((Self(Arc::new(folder)), key.into_owned()));
        }
        let rest = url.split_once("://").filter(|_| Reach::of(url) == Reach::Objects).unwrap_or_default().1;
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        if name.is_empty() || !name.bytes().all(|next| next.is_ascii_alphanumeric() || b".-_".contains(&next))
        {
            return Err(Error::invalid("write object storage as s3://BUCKET/PATH"));
        }
        let mut open = OPEN.lock();
        let bucket = open.get(name).cloned().map_or_else(|| connect(name), Ok)?;
        open.insert(name.to_owned(), bucket.clone());
        Ok((bucket, key.to_owned()))
    }

    fn object(&self, meta: ObjectMeta) -> Object {
        Object { bucket: self.clone(), key: meta.location.into(), bytes: meta.size, etag: meta.e_tag }
    }

    /// Every object below a folder, however many pages that takes.
    pub fn list(&self, folder: &str) -> Result<Vec<Object>> {
        let pages = self.0.list(Some(&parsed(folder)?));
        let all = Pending::start(async move { Ok(pages.try_collect::<Vec<_>>().await?) }).wait()?;
        Ok(all.into_iter().map(|meta| self.object(meta)).collect())
    }

    pub fn find(&self, key: &str) -> Result<Option<Object>> {
        let (store, key) = (self.0.clone(), parsed(key)?);
        match Pending::start(async move { Ok(store.head(&key).await?) }).wait() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            meta => Ok(Some(self.object(meta?))),
        }
    }

    /// The object appears whole or not at all. `seen` is shown its bytes.
    pub fn upload(&self, key: &str, mut content: impl Read, mut seen: impl FnMut(&[u8])) -> Result<()> {
        let mut writer =
            BufWriter::with_capacity(self.0.clone(), parsed(key)?, PART_BYTES).with_max_concurrency(2);
        loop {
            let mut part = Vec::new();
            let last = content.by_ref().take(PART_BYTES as u64).read_to_end(&mut part)? < PART_BYTES;
            seen(&part);
            let send = async move {
                if let Err(failure) = writer.put(part.into()).await {
                    writer.abort().await.ok();
                    return Err(failure.into());
                }
                if last {
                    let unwrapped = |io: std::io::Error| io.downcast::<object_store::Error>();
                    writer
                        .shutdown()
                        .await
                        .map_err(|io| unwrapped(io).map_or_else(Error::from, Error::from))?;
                }
                Ok(writer)
            };
            writer = Pending::start(send).wait()?;
            if last {
                return Ok(());
            }
        }
    }

    /// Fails as `Busy` unless the key still holds `earlier`, where the storage can tell.
    pub fn replace(&self, key: &str, earlier: Option<&Object>, content: Vec<u8>) -> Result<()> {
        let (store, key, content) = (self.0.clone(), parsed(key)?, Bytes::from(content));
        let version = |earlier: &Object| UpdateVersion { e_tag: earlier.etag.clone(), version: None };
        let mode = earlier.map(version).map_or(PutMode::Create, PutMode::Update);
        let put = async move {
            match store.put_opts(&key, content.clone().into(), mode.into()).await {
                Err(object_store::Error::NotImplemented { .. }) => store.put(&key, content.into()).await?,
                put => put?,
            };
            Ok(())
        };
        Pending::start(put).wait()
    }
}

impl Object {
    async fn range(self, range: Range<u64>) -> object_store::Result<Bytes> {
        let wanted = range.end - range.start;
        let options = GetOptions { range: Some(range.into()), if_match: self.etag, ..GetOptions::default() };
        let bytes = self.bucket.0.get_opts(&Key::parse(&self.key)?, options).await?.bytes().await?;
        if bytes.len() as u64 != wanted {
            return Err(object_store::Error::Generic {
                store: "S3",
                source: "a download was cut short".into(),
            });
        }
        Ok(bytes)
    }

    /// Starts to fetch ranges, none of which is empty.
    pub fn request(&self, ranges: Vec<Range<u64>>) -> Pending<Vec<Bytes>> {
        let object = self.clone();
        Pending::start(async move {
            Ok(object_store::coalesce_ranges(&ranges, |range| object.clone().range(range), GAP_BYTES).await?)
        })
    }

    pub fn delete(&self) -> Result<()> {
        let (store, key) = (self.bucket.0.clone(), parsed(&self.key)?);
        Pending::start(async move { Ok(store.delete(&key).await?) }).wait()
    }
}
