//! Standard output, for a person or for a program.

use std::io::{self, BufWriter, IsTerminal, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, SecondsFormat};
use clap::builder::FalseyValueParser;
use serde_json::{Value, json};
use zabra_client::Event;
use zabra_wire::{EventType, Stat};

use super::exit::ClosedOutput;
use super::text;

type Result = std::result::Result<(), ClosedOutput>;

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print one line of JSON for each result
    #[arg(long)]
    pub json: bool,

    /// Print data as on a terminal, escaped and with a final newline, even into a pipe
    #[arg(long, env = "ZABRA_TEXT", value_parser = FalseyValueParser::new())]
    pub text: bool,
}

impl Output {
    /// Prints a result in whichever of its two forms was asked for.
    pub fn print(
        self,
        json: impl FnOnce() -> Value,
        lines: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result {
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            writeln!(out, "{}", text::json(&json()))?;
        } else {
            lines
                .into_iter()
                .try_for_each(|line| writeln!(out, "{}", text::line(line.as_ref())))?;
        }
        Ok(out.flush()?)
    }

    /// Prints the outcome of a command that has nothing to say to a person, unless it is `asked`.
    pub fn stat(self, path: &str, stat: &Stat, asked: bool) -> Result {
        self.print(|| json!({ "path": path, "stat": stat }), stat_lines(stat, asked))
    }

    pub fn done(self, json: Value) -> Result {
        self.print(|| json, None::<&str>)
    }

    /// Prints a node's data. A pipe or a file gets the exact bytes, if they are all that it gets.
    pub fn data(self, path: &str, data: &[u8], stat: &Stat, with_stat: bool) -> Result {
        let mut out = io::stdout();
        if self.json {
            return self.done(match str::from_utf8(data) {
                Ok(text) => json!({ "path": path, "data": text, "stat": stat }),
                Err(_) => json!({ "path": path, "data_base64": BASE64_STANDARD.encode(data), "stat": stat }),
            });
        }
        if self.text || with_stat || out.is_terminal() {
            let shown = text::block(data);
            writeln!(out, "{}", shown.strip_suffix('\n').unwrap_or(&shown))?;
            if shown.as_bytes() != data {
                eprintln!("(escaped; `zabra get --raw` into a file gives the exact bytes)");
            }
        } else {
            out.write_all(data)?;
        }
        self.stat(path, stat, with_stat)
    }

    /// One line, without its end.
    pub fn describe(self, event: &Event) -> String {
        let (name, key, subject) = match event {
            Event::Watch { kind, path } => (event_name(*kind), "path", path.clone()),
            Event::Reconnected(host) => ("Reconnected", "server", host.to_string()),
            Event::Disconnected => ("Disconnected", "", String::new()),
            Event::Expired => ("Expired", "", String::new()),
        };
        match (self.json, key) {
            (true, "") => text::json(&json!({ "event": name })),
            (true, _) => text::json(&json!({ "event": name, key: subject })),
            (false, "") => name.to_owned(),
            (false, _) => format!("{name} {}", text::line(&subject)),
        }
    }

    pub fn event(self, event: &Event) -> Result {
        Ok(writeln!(io::stdout(), "{}", self.describe(event))?)
    }
}

fn event_name(kind: EventType) -> &'static str {
    match kind {
        EventType::Created => "NodeCreated",
        EventType::Deleted => "NodeDeleted",
        EventType::DataChanged => "NodeDataChanged",
        EventType::ChildrenChanged => "NodeChildrenChanged",
    }
}

pub fn stat_lines(stat: &Stat, asked: bool) -> impl Iterator<Item = String> + use<> {
    let fields = asked.then(|| stat_fields(stat));
    fields.into_iter().flatten().map(|(name, value)| format!("{name} = {value}"))
}

/// Under `zkCli.sh`'s names, and in its order.
pub fn stat_fields(stat: &Stat) -> [(&'static str, String); 11] {
    let hex = |number: i64| format!("{number:#x}");
    [
        ("cZxid", hex(stat.czxid)),
        ("ctime", timestamp(stat.ctime)),
        ("mZxid", hex(stat.mzxid)),
        ("mtime", timestamp(stat.mtime)),
        ("pZxid", hex(stat.pzxid)),
        ("cversion", stat.cversion.to_string()),
        ("dataVersion", stat.version.to_string()),
        ("aclVersion", stat.aversion.to_string()),
        ("ephemeralOwner", hex(stat.ephemeral_owner)),
        ("dataLength", stat.data_length.to_string()),
        ("numChildren", stat.num_children.to_string()),
    ]
}

fn timestamp(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis);
    time.map_or(millis.to_string(), |time| time.to_rfc3339_opts(SecondsFormat::Millis, true))
}
