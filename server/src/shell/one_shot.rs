//! One verb as a command of its own: `zabra get /path`.

use anyhow::{Result, bail};
use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};
use zabra_client::{Event, Events};
use zabra_wire::ErrorCode;

use super::Output;
use super::verbs::{Scope, Verb};
use crate::target::Target;

pub struct OneShot {
    verb: Verb,
    common: Common,
}

#[derive(Args)]
struct Common {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    target: Target,
}

impl OneShot {
    pub fn run(self) -> Result<()> {
        let Self { verb, common: Common { output, target } } = self;
        let endpoint = target.load()?;
        super::runtime()?.block_on(async {
            let (client, mut events) = endpoint.connect().await?;
            let chroot = &endpoint.servers.chroot;
            let scope = Scope { client: &client, chroot, output, is_one_shot: true };
            let outcome = async {
                let awaited = verb.awaited_events();
                verb.run(scope).await?;
                if awaited == 0 {
                    return Ok(());
                }
                tokio::select! {
                    outcome = print_events(&mut events, awaited, output) => outcome,
                    interrupt = tokio::signal::ctrl_c() => Ok(interrupt?),
                }
            };
            let outcome = outcome.await;
            endpoint.close(&client).await;
            outcome
        })
    }
}

async fn print_events(events: &mut Events, mut awaited: u64, output: Output) -> Result<()> {
    while awaited > 0 {
        let Some(event) = events.recv().await else { bail!(ErrorCode::SessionExpired) };
        output.event(&event)?;
        awaited -= u64::from(matches!(event, Event::Watch { .. }));
    }
    Ok(())
}

// The shell has the same verbs without these flags, so they are added to each verb here.
impl Subcommand for OneShot {
    fn augment_subcommands(command: Command) -> Command {
        Verb::augment_subcommands(command).mut_subcommands(|verb| {
            if Verb::has_subcommand(verb.get_name()) { Common::augment_args(verb) } else { verb }
        })
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        Verb::has_subcommand(name)
    }
}

impl FromArgMatches for OneShot {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let verb = Verb::from_arg_matches(matches)?;
        let (_, own) = matches.subcommand().expect("a verb was found");
        Ok(Self { verb, common: Common::from_arg_matches(own)? })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
