//! One run of `beeline`, as the lines that it prints.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::Fallback;
use crate::error::{Error, ErrorKind, Place, Result};

const STOPS_WITHIN: Duration = Duration::from_millis(100);
const MOST_SHOWN: usize = 600;

pub struct Run {
    fallback: Arc<Fallback>,
    /// `None` once it has ended.
    child: Option<Child>,
    lines: Receiver<std::io::Result<String>>,
    folder: TempDir,
    stop: CancellationToken,
}

/// The URL goes in a file that only this user can read, since anyone can see a command's arguments.
pub fn run(fallback: &Arc<Fallback>, script: &str, stop: CancellationToken) -> Result<Run> {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::Builder::new()
        .prefix("cubekv-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()?;
    let setting = |name: &str| fallback.settings().find(|(own, _)| *own == name).unwrap_or_default().1;
    let connection = format!(
        "url={}\ndriver=org.apache.hive.jdbc.HiveDriver\nuser={}\npassword={}\n",
        fallback.url,
        setting("user"),
        setting("password")
    );
    fs::write(folder.path().join("connection"), connection.replace('\\', "\\\\"))?;
    fs::write(folder.path().join("script"), script)?;
    let mut child = Command::new(&fallback.program)
        .args([
            "--silent=true",
            "--showHeader=false",
            "--outputformat=tsv2",
            "--incremental=true",
            "--property-file",
        ])
        .arg(folder.path().join("connection"))
        .arg("-f")
        .arg(folder.path().join("script"))
        .env("LC_ALL", "C.UTF-8")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::create(folder.path().join("errors"))?)
        .spawn()
        .within(|| {
            format!(
                "cannot run {}; put Hive's or Spark's on the PATH, or give --beeline",
                fallback.program.display()
            )
        })?;
    let ((sender, lines), output) = (mpsc::sync_channel(1024), child.stdout.take());
    std::thread::spawn(move || {
        output
            .into_iter()
            .flat_map(|output| BufReader::new(output).lines())
            .try_for_each(|line| sender.send(line))
    });
    Ok(Run { fallback: fallback.clone(), child: Some(child), lines, folder, stop })
}

impl Fallback {
    /// The `name=value` parts of its URL.
    fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.url.split([';', '?', '#']).filter_map(|setting| setting.split_once('='))
    }

    fn without_secrets(&self, text: &str) -> String {
        let is_secret = |name: &str| {
            ["password", "token", "secret", "jwt"].iter().any(|word| name.to_lowercase().contains(word))
        };
        let secrets = self.settings().filter(|(name, value)| is_secret(name) && !value.is_empty());
        secrets.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "…"))
    }
}

impl Run {
    fn outcome(&mut self) -> Result<()> {
        let Some(mut child) = self.child.take() else { return Ok(()) };
        let (status, errors) = (child.wait()?, fs::read(self.folder.path().join("errors"))?);
        let errors = self.fallback.without_secrets(&String::from_utf8_lossy(&errors));
        let said = errors.lines().find_map(|line| line.strip_prefix("Error: "));
        if status.success() && said.is_none() {
            return Ok(());
        }
        let why = said.or(errors.lines().next_back()).map_or_else(|| status.to_string(), str::to_owned);
        Err(Error::new(
            ErrorKind::Io,
            format!("the fallback failed: {}", String::from_iter(why.chars().take(MOST_SHOWN))),
        ))
    }
}

impl Iterator for Run {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.stop.is_cancelled() {
            match self.lines.recv_timeout(STOPS_WITHIN) {
                Ok(line) => return Some(line.map_err(Error::from)),
                Err(RecvTimeoutError::Disconnected) => return self.outcome().err().map(Err),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        Some(Err(Error::cancelled()))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}
