//! Writes the membership back to zoo.cfg and `zoo.cfg.dynamic.VERSION`, as Apache does with
//! `reconfigEnabled=true`. A member that loses its disk then still knows its peers.

use std::fs::{self, File, Metadata};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;
use zabra_zab::{MemberId, MemberSpec, Membership, Zxid};

use super::ensemble::{parse_members, take_server_lines};
use super::properties::Properties;
use super::{Founding, Settings, file};

const DYNAMIC_FILE_KEY: &str = "dynamicConfigFile";

pub struct DynamicConfigWriter {
    config_path: PathBuf,
    id: MemberId,
    has_plain_port: bool,
    secure_port: Option<u16>,
}

impl DynamicConfigWriter {
    /// `None` if the settings call for no write-back.
    pub fn new(Settings { path, ensemble, ports, .. }: &Settings) -> Option<Self> {
        let is_enabled = ensemble.reconfig_enabled && ensemble.founding == Founding::Listed;
        Some(Self {
            config_path: path.clone().filter(|_| is_enabled && !ensemble.members.is_empty())?,
            id: ensemble.id,
            has_plain_port: ports.client.is_some(),
            secure_port: ports.secure_client.as_ref().map(|address| address.port),
        })
    }

    /// Reads the files afresh, since an administrator may have edited them.
    pub fn store_membership(&self, membership: &Membership) -> anyhow::Result<()> {
        // Without a line of its own, a removed member could not start.
        if membership.is_standalone() || !membership.members.contains_key(&self.id) {
            return Ok(());
        }
        let original = file::read_bytes(&self.config_path)?;
        let text = file::decode(&original);
        let mut config = Properties::parse(&self.config_path, &text)?;
        let has_dynamic_file = config.get(DYNAMIC_FILE_KEY).is_some();
        let (entries, stored_version) = take_server_lines(&mut config)?;
        let stored = parse_members(entries)?;
        let lines = self.merge_lines(membership, &stored, stored_version);
        // A sole member's zoo.cfg lists the others before the `reconfig` that adds them.
        let is_about_to_grow = stored_version.is_none() && lines.len() == 1 && stored.len() > 1;
        if is_about_to_grow || (stored_version == Some(membership.version) && lines == stored) {
            return Ok(());
        }

        let dynamic_text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let dynamic_path = std::path::absolute(&self.config_path)?
            .with_added_extension(format!("dynamic.{:x}", membership.version.0));
        // Files that the next start would reject are never written.
        parse_members(Properties::parse(&dynamic_path, &dynamic_text)?.take_numbered("server"))?;
        let own_line = lines.iter().find(|line| line.id == self.id);
        let listed_port = own_line.and_then(|own| Some(own.address.client.as_ref()?.port));
        let plain_port = listed_port.filter(|port| Some(*port) != self.secure_port);
        let edited = edit_static_config(&text, &dynamic_path, plain_port)?;
        Properties::parse(&self.config_path, &edited)?.path(DYNAMIC_FILE_KEY)?;

        // Replacing the target keeps a symbolic link.
        let target_path = self.config_path.canonicalize()?;
        let metadata = fs::metadata(&target_path)?;
        if !has_dynamic_file {
            replace_file(&self.config_path.with_added_extension("bak"), &original, &metadata)?;
        }
        replace_file(&dynamic_path, dynamic_text.as_bytes(), &metadata)?;
        replace_file(&target_path, edited.as_bytes(), &metadata)?;
        tracing::info!(path = %dynamic_path.display(), "wrote the dynamic configuration");
        Ok(())
    }

    /// The membership's server lines, with the `stored` addresses that take precedence over it.
    fn merge_lines(
        &self,
        membership: &Membership,
        stored: &[MemberSpec],
        stored_version: Option<Zxid>,
    ) -> Vec<MemberSpec> {
        let merge_line = |mut line: MemberSpec| {
            let Some(MemberSpec { address, .. }) = stored.iter().find(|it| it.id == line.id) else {
                return line;
            };
            // Only a `reconfig` that is later than the file replaces an address in it.
            if !membership.members[&line.id].pinned || stored_version >= Some(membership.version) {
                line.address = address.clone();
            } else if line.id == self.id {
                if address.host.parse().is_ok_and(|host: IpAddr| host.is_unspecified()) {
                    line.address.host = address.host.clone();
                }
                // The next start must neither lack a client port nor open a plaintext one.
                let keeps_listeners = line.address.client.as_ref().is_some_and(|client| {
                    self.has_plain_port != (Some(client.port) == self.secure_port)
                });
                if !keeps_listeners {
                    line.address.client = address.client.clone();
                }
            }
            line
        };
        membership.specs().map(merge_line).collect()
    }
}

/// The file that holds the server lines of `config_path`: its `dynamicConfigFile`, or itself.
pub fn find_server_lines_file(config_path: &Path) -> super::Result<PathBuf> {
    let mut config = Properties::read(config_path)?;
    match (config.path(DYNAMIC_FILE_KEY)?, config.take_numbered("server").first()) {
        (Some(path), Some(line)) => Err(line.place.error(format!(
            "{} has no effect, because {DYNAMIC_FILE_KEY} is set; move it to {}",
            line.key.escape_debug(),
            path.display()
        ))),
        (path, _) => Ok(path.unwrap_or_else(|| config_path.to_owned())),
    }
}

/// Replaces the server lines in `text` with a reference to `dynamic_path`, and sets an existing
/// `clientPort` to `client_port`. Comments, other keys and line endings stay.
fn edit_static_config(
    text: &str,
    dynamic_path: &Path,
    client_port: Option<u16>,
) -> anyhow::Result<String> {
    let newline = ["\r\n", "\r"].into_iter().find(|it| text.contains(it)).unwrap_or("\n");
    let path = dynamic_path.to_str().context("the path is not UTF-8")?.replace('\\', r"\\");
    let mut reference = Some(format!("{DYNAMIC_FILE_KEY}={path}\n"));
    let (mut edited, mut logical_line) = (String::new(), String::new());
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let is_comment = logical_line.is_empty() && line.trim_start().starts_with(['#', '!']);
        let backslash_count = line.len() - line.trim_end_matches('\\').len();
        logical_line.extend([line, "\n"]);
        if !is_comment && backslash_count % 2 == 1 && lines.peek().is_some() {
            continue;
        }
        let logical_line = std::mem::take(&mut logical_line);
        let entry = Properties::parse(dynamic_path, &logical_line)?.take_rest().pop();
        match (entry.as_ref().map_or("", |entry| &entry.key), client_port) {
            (key, _) if key == DYNAMIC_FILE_KEY || key.starts_with("server.") => {
                edited.extend(reference.take())
            }
            ("peerType" | "version", _) => {}
            ("clientPort", Some(port)) => edited += &format!("clientPort={port}\n"),
            _ => edited += &logical_line,
        }
    }
    Ok(edited.replace('\n', newline))
}

/// Atomically and durably, with the mode and the owner in `metadata`.
fn replace_file(path: &Path, contents: &[u8], metadata: &Metadata) -> anyhow::Result<()> {
    let replace = || {
        let path = std::path::absolute(path)?;
        let directory = path.parent().unwrap_or(&path);
        let mut temporary = NamedTempFile::with_prefix_in(".zabra-", directory)?;
        temporary.write_all(contents)?;
        // Only root may change the owner, and only a member of the group may set the group.
        _ = fchown(&temporary, None, Some(metadata.gid()));
        _ = fchown(&temporary, Some(metadata.uid()), None);
        temporary.as_file().set_permissions(metadata.permissions())?;
        temporary.as_file().sync_all()?;
        temporary.persist(&path)?;
        File::open(directory)?.sync_all()
    };
    replace().with_context(|| format!("cannot replace {}", path.display()))
}

#[cfg(test)]
mod tests;
