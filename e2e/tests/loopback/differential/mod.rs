//! The same random requests go to Zabra and to Apache ZooKeeper 3.9, which must answer alike.
//!
//! `ZABRA_SEEDS=100..200` chooses other seeds.

mod generate;
mod subject;
mod transcript;

use std::ops::Range;

use self::generate::{Generator, Step};
use self::subject::Subject;
use crate::support::*;

const STEPS_PER_SEED: usize = 250;
const SESSIONS: usize = 4;

fn seeds() -> Result<Range<u64>> {
    let text = std::env::var("ZABRA_SEEDS").unwrap_or("0..16".to_owned());
    let (start, end) = text.split_once("..").context("ZABRA_SEEDS must be like 100..200")?;
    Ok(start.parse()?..end.parse()?)
}

#[tokio::test]
async fn every_reply_stat_and_event_matches_apaches() -> Result<()> {
    let configure = |spec: Spec| spec.set("extendedTypesEnabled=true").set("forceSync=no");
    // Nothing is reaped, since the two would do it at different moments.
    let ours = configure(three_members()).set("znode.container.checkIntervalMs=86400000");
    let mut apaches = configure(Spec::new(Server::Apache, 1));
    apaches.wrapper = ["env", "JAVA_TOOL_OPTIONS=-Dznode.container.checkIntervalMs=86400000"]
        .map(str::to_owned)
        .into();
    let (ours, apaches) = tokio::try_join!(ours.start(), apaches.start())?;
    // One member serves every session, since reads from several could be stale in several ways.
    let follower = &ours[ours.roles().await?.1[0]];

    for seed in seeds()? {
        let mut history = Vec::new();
        let compared = compare(seed, follower, &apaches[1], &mut history).await;
        if compared.is_err() {
            println!("{}", history.join("\n"));
        }
        compared.with_context(|| format!("seed {seed}"))?;
    }
    Ok(())
}

async fn compare(
    seed: u64,
    ours: &Member,
    apaches: &Member,
    history: &mut Vec<String>,
) -> Result<()> {
    let mut generator = Generator::new(seed);
    let mut zabra = Subject::open(ours).await?;
    let mut apache = Subject::open(apaches).await?;
    for number in 0..STEPS_PER_SEED + SESSIONS {
        let step = number.checked_sub(STEPS_PER_SEED).map_or_else(|| generator.step(), Step::Close);
        let expected = apache.run(&step).await.with_context(|| format!("Apache: {step}"))?;
        let actual = zabra.run(&step).await.with_context(|| format!("Zabra: {step}"))?;
        ensure!(actual == expected, "{step}\nApache:\n{expected}\nZabra:\n{actual}");
        history.push(format!("{step}\n{expected}"));
        generator.learn(apache.take_created());
    }
    Ok(())
}
