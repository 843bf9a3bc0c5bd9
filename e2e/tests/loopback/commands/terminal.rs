//! `shell`, `top` and completions in a real terminal, which tmux provides.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tokio::process::Command;
use zabra_e2e::loopback::zabra_binary;

use crate::support::*;

/// A tmux server of its own, with one pane.
struct Terminal {
    socket: PathBuf,
    _directory: tempfile::TempDir,
}

impl Terminal {
    /// Runs `zabra`, and then shows its exit code.
    async fn open(command: &str, member: &Member) -> Result<Self> {
        let script = format!(r#"zabra {command} --server {}; echo "exit code $?""#, member.host());
        Self::run(&format!("{script}; read -r _"), member.home()).await
    }

    /// Runs a script in `home`, with `zabra` on the path.
    async fn run(script: &str, home: &Path) -> Result<Self> {
        // Not in `home`, since the path of a socket must be short.
        let directory = tempfile::tempdir()?;
        symlink(zabra_binary(), directory.path().join("zabra"))?;
        let path = format!("{}:{}", directory.path().display(), std::env::var("PATH")?);
        let terminal = Self { socket: directory.path().join("tmux"), _directory: directory };
        let mut tmux = terminal.tmux(&["new-session", "-d", "-x", "110", "-y", "36", "sh", "-c"]);
        run(tmux.arg(script).env("PATH", path).env("HOME", home).current_dir(home)).await?;
        Ok(terminal)
    }

    fn tmux(&self, arguments: &[&str]) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).args(arguments);
        tmux
    }

    /// Each is the name of a key, or else text to type.
    async fn press(&self, keys: &[&str]) -> Result<()> {
        run(self.tmux(&["send-keys"]).args(keys)).await.map(drop)
    }

    /// Waits for these pieces of text to be on the screen, in this order.
    async fn shows(&self, pieces: &[&str]) -> Result<()> {
        eventually(&format!("{pieces:?}"), async || {
            let screen = run(&mut self.tmux(&["capture-pane", "-p"])).await?;
            let rest = pieces.iter().try_fold(&*screen, |rest, it| Some(rest.split_once(it)?.1));
            rest.map(drop).with_context(|| format!("the screen shows\n{screen}"))
        })
        .await
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Err(error) = self.tmux(&["kill-server"]).as_std_mut().status() {
            eprintln!("cannot stop tmux: {error}");
        }
    }
}

#[tokio::test]
async fn the_shell_completes_recalls_and_reports_events() -> Result<()> {
    let ensemble = standalone().start().await?;
    let client = ensemble[1].client().await?;
    client.create("/apps", b"", Persistent).await?;
    client.create("/apps/two words", b"\x1b[2Jplain", Persistent).await?;

    let terminal = Terminal::open("shell", &ensemble[1]).await?;
    for (shown, keys) in [
        (&[">"][..], &["getAl", "Tab"][..]),
        (&["> getAllChildrenNumber"], &["C-u", "get -w /a", "Tab"]),
        (&["> get -w /apps/"], &["Tab"]),
        (&["> get -w \"/apps/two words\""], &["Enter"]),
        (&["\\x1b[2Jplain", ">"], &["addauth digest ann:hunter2", "Enter"]),
        (&["hunter2", ">"], &["ls /nowhere", "Enter"]),
        (&["/nowhere: the node does not exist", ">"], &["half typed"]),
    ] {
        terminal.shows(shown).await?;
        terminal.press(keys).await?;
    }
    terminal.shows(&["> half typed"]).await?;
    client.delete("/apps/two words", ANY_VERSION).await?;
    terminal.shows(&["NodeDeleted /apps/two words", "> half typed"]).await?;
    terminal.press(&["C-u", "C-d"]).await?;
    terminal.shows(&["exit code 0"]).await?;

    let terminal = Terminal::open("shell", &ensemble[1]).await?;
    terminal.shows(&[">"]).await?;
    terminal.press(&["Up"]).await?;
    terminal.shows(&["> ls /nowhere"]).await?;
    assert!(!fs::read_to_string(ensemble[1].home().join(".zabra_history"))?.contains("hunter2"));
    Ok(())
}

#[tokio::test]
async fn top_browses_the_tree_and_follows_failures() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let client = ensemble[followers[0]].client().await?;
    client.create("/colour", b"\x1b[31mred", Persistent).await?;
    client.create("/heavy", &[b'x'; 50_000], Persistent).await?;
    for path in ["/many", "/many/a", "/many/b", "/many/b/c", "/many/d"] {
        client.create(path, b"leaf", Persistent).await?;
    }

    let terminal = Terminal::open("top", &ensemble[leader]).await?;
    terminal.shows(&["can take 1 failure", "leader", "requests/s", "µs to sync"]).await?;
    terminal.shows(&["/colour", "acl world:anyone:cdrwa", "dataLength=8", "\\x1b[31mred"]).await?;
    client.set_data("/colour", b"changed", ANY_VERSION).await?;
    for (shown, keys) in [
        (&["changed"][..], &["n"][..]),
        (&["│many", "5", "20 B", "│zookeeper", "│colour"], &["b"]),
        (&["│heavy", "50 kB", "│zookeeper"], &["a", "End", "Up", "Right"]),
        (&["┌ /many ", "┌ /many/a ", "leaf", "3 children"], &["Left"]),
    ] {
        terminal.shows(shown).await?;
        terminal.press(keys).await?;
    }
    terminal.shows(&["┌ / ", "┌ /many "]).await?;

    // It was told only of the member that now dies.
    ensemble[leader].kill()?;
    terminal.shows(&["can take no failure", "unreachable"]).await?;
    client.sync("/").await?;
    client.set_data("/many", b"after failover", ANY_VERSION).await?;
    terminal.shows(&["after failover"]).await?;
    ensemble[followers[1]].kill()?;
    terminal.shows(&["No member that can be reached is part of a quorum", "looking"]).await?;

    run(&mut terminal.tmux(&["resize-window", "-x", "20", "-y", "3"])).await?;
    ensemble.start().await?;
    terminal.shows(&["3 of 3"]).await?;
    terminal.press(&["q"]).await?;
    terminal.shows(&["exit code 0"]).await
}

#[tokio::test]
async fn shells_complete_verbs_and_flags_as_the_manual_says() -> Result<()> {
    let manual = include_str!("../../../../docs/shell.md");
    for (shell, options) in [("bash", "--norc"), ("zsh", "--no-rcs"), ("fish", "--no-config")] {
        let line = manual.lines().find(|line| line.contains(&format!("zabra completions {shell}")));
        let line = line.with_context(|| format!("the manual leaves out {shell}"))?;
        let home = tempfile::tempdir()?;
        let terminal = Terminal::run(&format!("{shell} {options}"), home.path()).await?;
        terminal.press(&[&format!("{line}; printf 'load%s\\n' ed"), "Enter"]).await?;
        terminal.shows(&["loaded"]).await?;
        terminal.press(&["zabra setq", "Tab", "--ser", "Tab"]).await?;
        terminal.shows(&["zabra setquota --server"]).await?;
    }
    Ok(())
}
