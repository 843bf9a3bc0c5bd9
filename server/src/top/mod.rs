//! `zabra top`: a live view of an ensemble, and a browser for its tree.
//!
//! The screen never waits for a server. Each kind of question is a future in a slot of its own,
//! and asking anew drops the one whose answer is no longer wanted.

mod browser;
mod fetch;
mod monitor;
mod view;

use std::future::pending;
use std::io::{self, IsTerminal};
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use self::browser::{Browser, Order};
use self::monitor::{Monitor, Sample};
use crate::status::Surveyor;
use crate::target::{Endpoint, Target};

const REFRESH: Duration = Duration::from_secs(1);
const PAGE: isize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<()> {
    let endpoint = args.target.load()?;
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "top needs a terminal: use `kubectl exec -it`, or `zabra status` in a script"
    );
    let runtime = crate::shell::runtime()?;
    let outcome = ratatui::run(|terminal| runtime.block_on(show(terminal, endpoint)));
    // A name may still be being resolved.
    runtime.shutdown_background();
    outcome
}

type Slot<T> = Pin<Box<dyn Future<Output = T>>>;

fn idle<T: 'static>() -> Slot<T> {
    Box::pin(pending())
}

async fn show(terminal: &mut DefaultTerminal, endpoint: Endpoint) -> Result<()> {
    let (mut monitor, mut browser) = (Monitor::default(), Browser::default());
    let (mut input, mut samples) = (read_input(), sample(Surveyor::new(endpoint)));
    let mut terminate = signal(SignalKind::terminate())?;
    let mut client = None;
    let (mut looking, mut measuring) = (idle(), idle());
    let mut is_looking = false;
    loop {
        terminal.draw(|frame| view::draw(frame, &monitor, &browser))?;
        let (focus, unmeasured) = (browser.focus(), browser.unmeasured());
        let (mut is_stale, mut is_new_session) = (false, false);
        tokio::select! {
            event = input.recv() => {
                if let Some(key) = event.context("the terminal has closed")??.as_key_press_event() {
                    if is_quit(key) {
                        break;
                    }
                    steer(&mut browser, key.code);
                }
            }
            Some(sample) = samples.recv() => {
                (is_stale, is_new_session) = (!is_looking, client.is_none());
                client.clone_from(&sample.client);
                monitor.record(sample);
            }
            sight = &mut looking => {
                (looking, is_looking) = (idle(), false);
                browser.show(sight);
            }
            sizes = &mut measuring => {
                measuring = idle();
                browser.weigh(sizes);
            }
            _ = terminate.recv() => break,
        }
        let Some(client) = &client else {
            (looking, measuring, is_looking) = (idle(), idle(), false);
            continue;
        };
        if is_stale || browser.focus() != focus {
            looking = Box::pin(fetch::look(client.clone(), browser.focus(), browser.listed_at));
            is_looking = true;
        }
        if is_new_session || browser.unmeasured() != unmeasured {
            let measure = |path| Box::pin(fetch::measure(client.clone(), path)) as Slot<_>;
            measuring = browser.unmeasured().map_or_else(idle, measure);
        }
    }
    if let Some(client) = client {
        let _ = tokio::time::timeout(REFRESH, client.close()).await;
    }
    Ok(())
}

fn is_quit(key: KeyEvent) -> bool {
    let is_interrupt = key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL;
    is_interrupt || key.code == KeyCode::Char('q')
}

fn steer(browser: &mut Browser, key: KeyCode) {
    use KeyCode::*;
    match key {
        Up | Char('k') => browser.step(-1),
        Down | Char('j') => browser.step(1),
        PageUp => browser.step(-PAGE),
        PageDown => browser.step(PAGE),
        Home => browser.step(isize::MIN),
        End => browser.step(isize::MAX),
        Right | Enter | Char('l') => browser.descend(),
        Left | Backspace | Char('h') => browser.ascend(),
        Char('u') => browser.scroll(-PAGE / 2),
        Char('d') => browser.scroll(PAGE / 2),
        Char('a') => browser.sort(Order::Name),
        Char('n') => browser.sort(Order::Nodes),
        Char('b') => browser.sort(Order::Bytes),
        _ => {}
    }
}

fn read_input() -> mpsc::Receiver<io::Result<Event>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || while sender.blocking_send(event::read()).is_ok() {});
    receiver
}

fn sample(mut surveyor: Surveyor) -> mpsc::Receiver<Sample> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let mut ticks = interval(REFRESH);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            if sender.send(Sample::take(&mut surveyor).await).await.is_err() {
                return;
            }
        }
    });
    receiver
}
