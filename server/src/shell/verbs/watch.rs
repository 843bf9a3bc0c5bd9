//! The verbs that add and remove lasting watches.

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};
use zabra_wire::{AddWatchMode, WatcherType};

use super::{Scope, node};

#[derive(Args)]
pub struct Watch {
    #[arg(short, value_enum, ignore_case = true, default_value_t = Mode::PersistentRecursive)]
    mode: Mode,
    /// Exit after this many changes (not in the shell)
    #[arg(short = 'n', long, value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    #[arg(value_parser = node)]
    path: String,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
enum Mode {
    /// The node's data and its list of children
    Persistent,
    /// Every node in the subtree
    PersistentRecursive,
}

impl Watch {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        anyhow::ensure!(scope.is_one_shot || self.count.is_none(), "use removewatches, not -n");
        let mode = match self.mode {
            Mode::Persistent => AddWatchMode::Persistent,
            Mode::PersistentRecursive => AddWatchMode::PersistentRecursive,
        };
        scope.client.add_watch(&self.path, mode).await.context(self.path.clone())?;
        eprintln!("Watching {}", self.path);
        Ok(())
    }
}

#[derive(Args)]
pub struct Remove {
    /// Only watches on the children
    #[arg(short, group = "kind")]
    children: bool,
    /// Only watches on the data
    #[arg(short, group = "kind")]
    data: bool,
    /// All watches, which is the default
    #[arg(short, group = "kind")]
    any: bool,
    /// Accepted as in zkCli.sh; the server is always asked
    #[arg(short)]
    local: bool,
    #[arg(value_parser = node)]
    path: String,
}

impl Remove {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let kind = match self {
            Self { children: true, .. } => WatcherType::Children,
            Self { data: true, .. } => WatcherType::Data,
            _ => WatcherType::Any,
        };
        scope.client.remove_watches(&self.path, kind).await.context(self.path)
    }
}
