//! Tab completion of verbs and paths.

use std::time::Duration;

use rustyline::completion::{Completer, Pair};
use rustyline::{Context, Helper, highlight::Highlighter, hint::Hinter, validate::Validator};
use tokio::runtime::Handle;
use zabra_client::Client;
use zabra_wire::path;

use super::{text, words};

/// The keyboard is dead while the server is asked.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Completion {
    grammar: clap::Command,
    client: Client,
    runtime: Handle,
}

impl Completion {
    pub fn new(grammar: clap::Command, client: Client, runtime: Handle) -> Self {
        Self { grammar, client, runtime }
    }

    fn verbs(&self, typed: &str) -> Vec<Pair> {
        let names = self.grammar.get_subcommands().flat_map(|it| it.get_name_and_visible_aliases());
        let names = names.chain(["help"]).filter(|name| name.starts_with(typed));
        names.map(|name| Pair { display: name.into(), replacement: format!("{name} ") }).collect()
    }

    async fn paths(&self, typed: &str, quote: Option<char>) -> Option<Vec<Pair>> {
        let (parent, stem) = path::split(typed)?;
        let (mut names, _) = self.client.get_children(parent).await.ok()?;
        names.retain(|name| name.starts_with(stem) && text::line(name) == *name);
        // All are quoted or none, so that they keep their common beginning.
        let has_space = names.iter().any(|name| name.contains(char::is_whitespace));
        let quote = quote.or(has_space.then_some('"')).map(String::from).unwrap_or_default();
        let end = match &names[..] {
            [only] => match self.client.exists(&path::join(parent, only)).await.ok()?? {
                stat if stat.num_children > 0 => "/".to_owned(),
                _ => format!("{quote} "),
            },
            _ => String::new(),
        };
        let pair = |name: String| Pair {
            replacement: format!("{quote}{}{end}", path::join(parent, &name)),
            display: name,
        };
        Some(names.into_iter().map(pair).collect())
    }
}

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let line = &line[..cursor];
        let word = words::split(line).last().filter(|word| line[word.start..].ends_with(word.text));
        let word = word.filter(|word| word.is_open || !line.ends_with(char::is_whitespace));
        let (start, typed) = word.as_ref().map_or((cursor, ""), |word| (word.start, word.text));
        if matches!(line[..start].trim(), "" | "help") {
            return Ok((start, self.verbs(typed)));
        }
        let quote = word.filter(|word| word.is_open).and_then(|_| line[start..].chars().next());
        let paths = self.paths(if typed.is_empty() { path::ROOT } else { typed }, quote);
        let paths = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, paths).await });
        Ok((start, paths.ok().flatten().unwrap_or_default()))
    }
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}
impl Validator for Completion {}
impl Helper for Completion {}
