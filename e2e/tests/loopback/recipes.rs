//! Each of `examples/recipes` on the members of `examples/local`, while the leader is killed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tokio::process::{Child, Command};
use zabra_e2e::loopback::tools_dir;

use crate::support::*;

fn example(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(path)
}

/// The recipes append to one file, which so holds their lines in the order of events.
struct Stage {
    ensemble: Ensemble,
    transcript: PathBuf,
}

impl Stage {
    async fn set() -> Result<Self> {
        let mut ensemble = three_members().lay_out()?;
        for member in ensemble.members() {
            let config = fs::read_to_string(example(&format!("local/zoo{}.cfg", member.id)))?;
            let config = with_free_ports(&config, &ensemble);
            let data_dir = format!("dataDir={}/", member.home().display());
            fs::write(member.config_file(), config.replace("dataDir=", &data_dir))?;
        }
        ensemble.start().await?;
        let transcript = ensemble[1].home().join("transcript");
        Ok(Self { ensemble, transcript })
    }

    fn start(&self, line: &str) -> Result<Child> {
        let mut python = Command::new(tools_dir().join("venv/bin/python"));
        python.current_dir(example("recipes")).arg("-B").args(line.split(' '));
        // Unbuffered, Python writes a line and its end separately, and lines would get mixed.
        python.env_remove("PYTHONUNBUFFERED");
        python.stdout(File::options().create(true).append(true).open(&self.transcript)?);
        Ok(python.env("ZABRA_SERVER", self.ensemble.connect_string()).kill_on_drop(true).spawn()?)
    }

    async fn kill_leader(&mut self) -> Result<()> {
        let (leader, _) = self.ensemble.roles().await?;
        self.ensemble[leader].kill()
    }

    fn lines(&self, containing: &str) -> Result<Vec<String>> {
        let transcript = fs::read_to_string(&self.transcript)?;
        Ok(transcript.lines().filter(|line| line.contains(containing)).map(String::from).collect())
    }

    async fn sees(&self, count: usize, text: &str) -> Result<()> {
        eventually(&format!("{count} of {text:?}"), async || {
            ensure!(self.lines(text)?.len() >= count, "so far: {:?}", self.lines("")?);
            Ok(())
        })
        .await
    }
}

/// Tests run side by side, so they cannot all have the example's ports.
fn with_free_ports(config: &str, ensemble: &Ensemble) -> String {
    let moved = |piece: &str| {
        let number = piece.trim_end_matches(|c: char| !c.is_ascii_digit());
        let port = match number.parse() {
            Ok(port @ 2181..=2183) => ensemble[port - 2180].client_port,
            Ok(port @ 2881..=2883) => ensemble[port - 2880].peer_port,
            Ok(port @ 8081..=8083) => ensemble[port - 8080].http_port,
            _ => return piece.to_owned(),
        };
        format!("{port}{}", &piece[number.len()..])
    };
    config.split_inclusive(|c: char| !c.is_ascii_digit()).map(moved).collect()
}

async fn finish(recipes: impl IntoIterator<Item = Child>) -> Result<()> {
    for mut recipe in recipes {
        let status = within("a recipe to end", recipe.wait()).await??;
        ensure!(status.success(), "a recipe ended with {status}");
    }
    Ok(())
}

fn last_number(line: &str) -> Result<u64> {
    Ok(line.rsplit([' ', '-']).next().context("an empty line")?.parse()?)
}

#[tokio::test]
async fn a_lock_has_one_holder_at_a_time() -> Result<()> {
    let mut stage = Stage::set().await?;
    let mut rivals = Vec::new();
    for name in ["a", "b", "c"] {
        rivals.push(stage.start(&format!("lock.py {name} 15"))?);
    }
    stage.sees(5, "acquired").await?;
    stage.kill_leader().await?;
    finish(rivals).await?;

    let lines = stage.lines("")?;
    assert_eq!(lines.len(), 90);
    assert!(lines.chunks(2).all(|it| it[0].replace("acquired", "releasing") == it[1]), "{lines:?}");
    assert!(lines.iter().is_sorted_by_key(|line| last_number(line).ok()), "{lines:?}");
    Ok(())
}

#[tokio::test]
async fn a_master_is_replaced_and_never_overlaps_the_next() -> Result<()> {
    let mut stage = Stage::set().await?;
    let mut first = stage.start("election.py a")?;
    stage.sees(1, "a leads").await?;
    let _second = stage.start("election.py b")?;
    stage.sees(1, "b stands by").await?;
    stage.kill_leader().await?;
    first.kill().await?;
    let mut transcript = File::options().append(true).open(&stage.transcript)?;
    std::io::Write::write_all(&mut transcript, b"a is dead\n")?;
    stage.sees(1, "b leads").await?;

    let mut master = None;
    for line in stage.lines("")? {
        let (name, event) = line.split_at(1);
        if event.starts_with(" leads") {
            assert_eq!(master.replace(name.to_owned()), None, "{:?}", stage.lines(""));
        } else {
            master.take_if(|master| master == name);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_barrier_holds_until_the_last_arrives() -> Result<()> {
    let mut stage = Stage::set().await?;
    let early = [stage.start("barrier.py a 3")?, stage.start("barrier.py b 3")?];
    stage.sees(2, "arrives").await?;
    stage.kill_leader().await?;
    finish([stage.start("barrier.py c 3")?].into_iter().chain(early)).await?;
    assert_eq!(stage.lines("")?[2], "c arrives");
    assert_eq!(stage.lines("passes")?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_queue_delivers_each_item_once_and_in_order() -> Result<()> {
    let mut stage = Stage::set().await?;
    let items: Vec<_> = (0..80).map(|n| n.to_string()).collect();
    let put = format!("fifo.py put {}", items.join(" "));
    let take = "fifo.py take 40";
    let recipes = [stage.start(&put)?, stage.start(take)?, stage.start(take)?];
    stage.sees(5, "took").await?;
    stage.kill_leader().await?;
    finish(recipes).await?;
    assert_eq!(stage.lines("")?, items.iter().map(|it| format!("took {it}")).collect::<Vec<_>>());
    Ok(())
}

#[tokio::test]
async fn subscribers_get_the_latest_configuration() -> Result<()> {
    let mut stage = Stage::set().await?;
    let subscribe = "configuration.py subscribe";
    let _subscribers = [stage.start(subscribe)?, stage.start(subscribe)?];
    finish([stage.start("configuration.py publish blue")?]).await?;
    stage.sees(2, "is blue").await?;
    stage.kill_leader().await?;
    finish([stage.start("configuration.py publish green")?]).await?;
    stage.sees(2, "is green").await?;
    assert_eq!(stage.lines("is blue")?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn calls_are_spread_over_the_members_that_live() -> Result<()> {
    let mut stage = Stage::set().await?;
    let _caller = stage.start("discovery.py call")?;
    let mut doomed = stage.start("discovery.py serve a")?;
    let _survivor = stage.start("discovery.py serve b")?;
    stage.sees(1, "members are [a b]").await?;
    stage.sees(1, "calling a").await?;
    stage.sees(1, "calling b").await?;
    stage.kill_leader().await?;
    doomed.kill().await?;
    let _newcomer = stage.start("discovery.py serve c")?;
    stage.sees(1, "members are [b c]").await?;
    stage.sees(1, "calling c").await
}

#[tokio::test]
async fn no_name_is_given_twice() -> Result<()> {
    let mut stage = Stage::set().await?;
    let line = "unique_names.py 100";
    let recipes = [stage.start(line)?, stage.start(line)?, stage.start(line)?];
    stage.sees(20, "job-").await?;
    stage.kill_leader().await?;
    finish(recipes).await?;
    let names = stage.lines("job-")?;
    assert_eq!((names.len(), BTreeSet::from_iter(&names).len()), (300, 300), "{names:?}");
    Ok(())
}
