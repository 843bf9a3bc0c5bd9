//! A value that follows the files that it was built from.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use crate::settings::file;

type Build<T> = Box<dyn Fn() -> anyhow::Result<T> + Send + Sync>;

pub struct Watched<T> {
    what: &'static str,
    paths: Vec<PathBuf>,
    build: Build<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    /// Contents rather than times, since Kubernetes swaps a link and tools preserve times.
    contents: Vec<Option<Vec<u8>>>,
    /// The files are broken, so the value is from earlier ones.
    stale: bool,
}

impl<T> Watched<T> {
    pub fn new(
        what: &'static str,
        paths: Vec<PathBuf>,
        build: impl Fn() -> anyhow::Result<T> + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let state = State { contents: contents(&paths), value: Arc::new(build()?), stale: false };
        Ok(Self { what, paths, build: Box::new(build), state: Mutex::new(state) })
    }

    pub fn get(&self) -> Arc<T> {
        self.state().value.clone()
    }

    pub fn is_stale(&self) -> bool {
        self.state().stale
    }

    /// Rebuilds the value if a file has changed, and keeps the old one if that fails.
    pub fn refresh(&self) {
        let contents = contents(&self.paths);
        if contents == self.state().contents {
            return;
        }
        let built = (self.build)();
        match &built {
            Ok(_) => tracing::info!("reloaded the {}", self.what),
            Err(error) => tracing::warn!("keeping the earlier {}: {error}", self.what),
        }
        let mut state = self.state();
        (state.contents, state.stale) = (contents, built.is_err());
        if let Ok(value) = built {
            state.value = Arc::new(value);
        }
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn contents(paths: &[PathBuf]) -> Vec<Option<Vec<u8>>> {
    paths.iter().map(|path| file::read_bytes(path).ok()).collect()
}
