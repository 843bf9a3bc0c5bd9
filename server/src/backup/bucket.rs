//! S3-compatible storage, configured by the usual `AWS_*` variables, behind blocking calls.

use std::fmt;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::buffered::{BufReader, BufWriter};
use object_store::path::Path;
use object_store::{Certificate, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;

use super::location::Draft;

/// The size of each request's body. S3 allows 10,000 parts, of at least 5 MiB.
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 2;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);

/// By words in an error's cause, whose type is private to the HTTP client.
const ADVICE: [(&str, &str); 2] = [
    ("UnknownIssuer", "set SSL_CERT_FILE to a PEM file with the server's certificate authority"),
    ("URL scheme is not allowed", "use an https:// endpoint, or set AWS_ALLOW_HTTP=true"),
];

/// A key in a bucket, or a folder of keys.
#[derive(Clone)]
pub struct Object {
    bucket: String,
    key: Path,
    store: Arc<AmazonS3>,
    runtime: Arc<Runtime>,
}

impl Object {
    /// Takes `BUCKET/KEY`.
    pub fn new(name: &str) -> Result<Self> {
        let (bucket, key) = name.split_once('/').unwrap_or((name, ""));
        ensure!(!bucket.is_empty(), "s3://{name} names no bucket");
        // The image has no certificates of its own. The system's are trusted as well.
        let mut options = ClientOptions::new().with_timeout(REQUEST_TIMEOUT);
        for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
            options = options.with_root_certificate(Certificate::from_der(root)?);
        }
        let mut builder = AmazonS3Builder::new().with_client_options(options);
        for (variable, value) in std::env::vars_os() {
            if let (Some(variable), Some(value)) = (variable.to_str(), value.to_str())
                && variable.starts_with("AWS_")
                && let Ok(setting) = variable.to_ascii_lowercase().parse()
            {
                // A key that was saved to a file, or to a Secret, often ends in a newline.
                builder = builder.with_config(setting, value.trim());
            }
        }
        let retry = RetryConfig { retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
        let store = builder.with_bucket_name(bucket).with_retry(retry).build()?.into();
        // Its one thread uploads a part while the caller fills the next.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self {
            bucket: bucket.to_owned(),
            key: Path::parse(key)?,
            store,
            runtime: runtime.into(),
        })
    }

    pub fn join(&self, name: &str) -> Self {
        Self { key: self.key.clone().join(name), ..self.clone() }
    }

    pub fn list(&self) -> Result<Vec<String>> {
        let listed = self.call(self.store.list_with_delimiter(Some(&self.key)))?;
        let names = listed.objects.iter().filter_map(|object| object.location.filename());
        Ok(names.map(str::to_owned).collect())
    }

    pub fn open(&self) -> Result<Box<dyn Read>> {
        let object = self.call(self.store.head(&self.key))?;
        let reader = BufReader::with_capacity(self.store.clone(), &object, PART_BYTES);
        Ok(Box::new(Download { reader, runtime: self.runtime.clone() }))
    }

    pub fn create(&self) -> Result<Box<dyn Draft>> {
        match self.runtime.block_on(self.store.head(&self.key)) {
            Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(explain(error)),
            Ok(_) => bail!("it exists"),
        }
        let writer = BufWriter::with_capacity(self.store.clone(), self.key.clone(), PART_BYTES)
            .with_max_concurrency(PARTS_IN_FLIGHT);
        Ok(Box::new(Upload { writer, runtime: self.runtime.clone(), is_open: true }))
    }

    pub fn remove(&self) -> Result<()> {
        self.call(self.store.delete(&self.key))
    }

    fn call<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.runtime.block_on(request).map_err(explain)
    }
}

/// These errors print their own causes, but stop short of the connection's.
fn explain(error: object_store::Error) -> anyhow::Error {
    let error = anyhow::Error::new(error);
    let (outline, cause) = (error.to_string(), error.root_cause().to_string());
    let advice = ADVICE.iter().find(|(symptom, _)| cause.contains(symptom));
    match advice {
        Some((_, advice)) => anyhow!("{cause}; {advice}"),
        None if outline.contains(&cause) => anyhow!(outline),
        None => anyhow!("{outline}: {cause}"),
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)
    }
}

struct Download {
    reader: BufReader,
    runtime: Arc<Runtime>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.runtime.block_on(self.reader.read(buffer))
    }
}

struct Upload {
    writer: BufWriter,
    runtime: Arc<Runtime>,
    /// The writer may be aborted only between writes that succeeded.
    is_open: bool,
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.runtime.block_on(self.writer.write(bytes));
        written.inspect_err(|_| self.is_open = false)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Draft for Upload {
    fn publish(mut self: Box<Self>) -> Result<()> {
        self.is_open = false;
        Ok(self.runtime.block_on(self.writer.shutdown())?)
    }
}

impl Drop for Upload {
    /// The parts of an unfinished upload are invisible, but are paid for.
    fn drop(&mut self) {
        if self.is_open
            && let Err(error) = self.runtime.block_on(self.writer.abort())
        {
            eprintln!("warning: cannot discard the unfinished upload: {error}");
        }
    }
}
