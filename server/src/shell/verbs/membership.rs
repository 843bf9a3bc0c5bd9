//! The verbs that read and change the membership.

use std::num::ParseIntError;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::{ArgGroup, Args};
use serde_json::json;
use zabra_wire::{ErrorCode, Reply, Request, Stat, path};

use super::Scope;
use crate::settings::{file, find_server_lines_file};
use crate::shell::Output;
use crate::shell::output::stat_lines;
use crate::status::roster::{client_host, server_lines, unparsed_server_lines, version};

#[derive(Args)]
pub struct Config {
    /// Print only the version and a connect string
    #[arg(short)]
    connect_string: bool,
    /// Report the next change
    #[arg(short)]
    pub watch: bool,
    /// Also print the stat of /zookeeper/config
    #[arg(short)]
    stat: bool,
}

impl Config {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let response = client.request(&Request::GetData { path: path::CONFIG, watch: self.watch });
        let response = response.await.context(path::CONFIG)?;
        let Reply::Data(data, stat) = response.reply()? else {
            return Err(ErrorCode::Marshalling.into());
        };
        let text = String::from_utf8_lossy(data.unwrap_or_default());
        if text.is_empty() {
            eprintln!("(a standalone server has no membership)");
        }
        if !self.connect_string {
            return print(output, &text, &stat, self.stat);
        }
        let hosts = server_lines(&text).filter_map(|spec| Some(client_host(&spec)?.to_string()));
        let (hosts, version) = (hosts.collect::<Vec<_>>().join(","), version(&text));
        let lines = [format!("{version} {hosts}")].into_iter().chain(stat_lines(&stat, self.stat));
        Ok(output.print(|| json!({ "version": version, "connect_string": hosts }), lines)?)
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct Reconfig {
    /// Also print the stat of /zookeeper/config
    #[arg(short)]
    stat: bool,
    /// Only if the membership has this version, in hex as `config` prints it
    #[arg(short, value_parser = hex)]
    version: Option<i64>,
    /// Members to add or change: server.ID=host:port:port[:role][;client port],...
    #[arg(long, group = "change", value_name = "SERVERS")]
    add: Vec<String>,
    /// Members to remove: ID,...
    #[arg(long, group = "change", value_name = "IDS")]
    remove: Vec<String>,
    /// The whole new membership
    #[arg(long, group = "change", value_name = "SERVERS", conflicts_with_all = ["add", "remove"])]
    members: Option<String>,
    /// Take the whole new membership from this file, such as a zoo.cfg
    #[arg(long, group = "change", conflicts_with_all = ["add", "remove", "members"])]
    file: Option<PathBuf>,
}

impl Reconfig {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let from_file = self.file.map(|path| {
            let path = find_server_lines_file(&path)?;
            let text = file::read_text(&path).with_context(|| path.display().to_string())?;
            let lines = joined(unparsed_server_lines(&text).collect());
            lines.with_context(|| format!("{} has no server lines", path.display()))
        });
        let members = from_file.transpose()?.or(self.members);
        let (joining, leaving) = (joined(self.add), joined(self.remove));
        let change = client.reconfig(zabra_wire::Reconfig {
            joining: joining.as_deref(),
            leaving: leaving.as_deref(),
            new_members: members.as_deref(),
            config_id: self.version.unwrap_or(-1),
        });
        let (data, stat) = change.await.map_err(|error| anyhow!(error).context(advice(error)))?;
        print(output, &String::from_utf8_lossy(&data), &stat, self.stat)
    }
}

fn advice(error: ErrorCode) -> &'static str {
    match error {
        ErrorCode::ReconfigDisabled => "every member needs reconfigEnabled=true",
        ErrorCode::Unimplemented => "a standalone server needs standaloneEnabled=false to grow",
        ErrorCode::NoAuth => {
            "only a super-user, or one that may write /zookeeper/config, can do this"
        }
        ErrorCode::NewConfigNoQuorum => "start the new members first",
        ErrorCode::BadArguments => "expected server.ID=host:port:port[:role][;client port], or ids",
        ErrorCode::ConnectionLoss => "see with `config` whether the change was made",
        _ => "the membership was not changed",
    }
}

fn print(output: Output, text: &str, stat: &Stat, with_stat: bool) -> Result<()> {
    let members: Vec<_> = unparsed_server_lines(text).collect();
    let json = || json!({ "members": members, "version": version(text), "stat": stat });
    Ok(output.print(json, text.lines().map(str::to_owned).chain(stat_lines(stat, with_stat)))?)
}

fn joined(items: Vec<String>) -> Option<String> {
    (!items.is_empty()).then(|| items.join(","))
}

fn hex(text: &str) -> Result<i64, ParseIntError> {
    i64::from_str_radix(text.trim_start_matches("0x"), 16)
}
