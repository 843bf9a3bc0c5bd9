//! Who this member is, and who its peers are.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use zabra_zab::{ClusterVersion, MemberId, MemberSpec, Role, Zxid};

use super::properties::{Entry, Properties};
use super::{Place, Result, file, foreign};
use crate::data_dir::SNAPSHOTS_DIR;

#[derive(Clone, Debug)]
pub struct Ensemble {
    pub id: MemberId,
    /// The server lines, by id. They omit this member's only if there are none, or if it is leaving.
    pub members: Vec<MemberSpec>,
    /// The membership version that the server lines were written at, if a file states one.
    pub dynamic_version: Option<Zxid>,
    /// `clusterVersion`: the highest cluster version that this member agrees to.
    pub cluster_version_pin: Option<u32>,
    pub founding: Founding,
    pub reconfig_enabled: bool,
    pub standalone_enabled: bool,
    pub heartbeat: Duration,
    /// The silence after which a peer counts as failed.
    pub failure_timeout: Duration,
    /// Apache's limits, in ticks. They are only reported.
    pub init_limit: u32,
    pub sync_limit: u32,
}

/// What lets empty members start a new ensemble.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Founding {
    /// The voters in the server lines agree to.
    Listed,
    /// Only the operator's grant does.
    Grant,
}

impl Ensemble {
    pub fn own_line(&self) -> Option<&MemberSpec> {
        self.members.iter().find(|member| member.id == self.id)
    }

    /// Whether Apache would run these settings as a standalone server.
    pub fn is_standalone(&self) -> bool {
        let alone = self.standalone_enabled && self.founding == Founding::Listed;
        self.members.is_empty() || (alone && self.members.len() == 1)
    }

    /// Whether editing the server lines changes the membership.
    pub fn follows_server_lines(&self) -> bool {
        self.founding == Founding::Listed && !self.reconfig_enabled && !self.members.is_empty()
    }

    /// Whether the server lines ask for a membership without this member.
    pub fn is_leaving(&self) -> bool {
        self.follows_server_lines() && self.own_line().is_none()
    }

    pub(super) fn read(config: &mut Properties, data_dir: &Path) -> Result<Self> {
        let (lines, dynamic_version) = take_server_lines(config)?;
        let members = parse_members(lines)?;
        let ensemble = Self {
            id: read_id(config, data_dir, &members)?,
            members,
            dynamic_version,
            cluster_version_pin: config.number("clusterVersion", 1..=ClusterVersion::LATEST.0)?,
            founding: config
                .choice("founding", &[("listed", Founding::Listed), ("grant", Founding::Grant)])?,
            reconfig_enabled: config.flag("reconfigEnabled", false)?,
            standalone_enabled: config.flag("standaloneEnabled", true)?,
            heartbeat: config.millis("heartbeatMs", Duration::from_millis(100))?,
            failure_timeout: config.millis("failureTimeoutMs", Duration::from_secs(1))?,
            init_limit: config.number("initLimit", 0..=u32::MAX)?.unwrap_or(10),
            sync_limit: config.number("syncLimit", 0..=u32::MAX)?.unwrap_or(5),
        };
        if let (Some(entry), Some(own)) = (config.take("peerType"), ensemble.own_line()) {
            let role: Role =
                entry.value.parse().map_err(|_| entry.expected("participant or observer"))?;
            if role != own.role {
                config.warn(&entry, format!("is overruled by the server line: {}", own.role));
            }
        }
        ensemble.check(data_dir).map_err(|problem| config.place.error(problem))?;
        Ok(ensemble)
    }

    fn check(&self, data_dir: &Path) -> std::result::Result<(), String> {
        let (id, granted) = (self.id, self.founding == Founding::Grant);
        // Startup checks that the stored membership has this member.
        let may_leave = self.is_leaving() && data_dir.join(SNAPSHOTS_DIR).exists();
        if self.own_line().is_none() && !may_leave && (granted || !self.members.is_empty()) {
            return Err(format!("myid is {id}, but there is no server.{id} line"));
        }
        let only_observers = self.members.iter().all(|member| member.role == Role::Observer);
        if only_observers && !granted && !self.members.is_empty() {
            return Err("every server line is an observer, so none can vote".into());
        }
        if self.failure_timeout < 3 * self.heartbeat {
            return Err("failureTimeoutMs must be at least three times heartbeatMs".into());
        }
        Ok(())
    }
}

/// The `server.N` entries and their version, from `dynamicConfigFile` if set, else from zoo.cfg.
pub(super) fn take_server_lines(config: &mut Properties) -> Result<(Vec<Entry>, Option<Zxid>)> {
    let mut lines = config.take_numbered("server");
    let mut version = take_version(config)?;
    if let Some(path) = config.path("dynamicConfigFile")? {
        for line in &lines {
            config.warn(line, "has no effect, because dynamicConfigFile is set");
        }
        let mut dynamic = Properties::read(&path)?;
        lines = dynamic.take_numbered("server");
        let suffix = path.extension().and_then(|suffix| parse_version(suffix.to_str()?));
        version = suffix.or(take_version(&mut dynamic)?);
        if let Some(stray) = dynamic.take_rest().first() {
            foreign::check(stray)?;
            return Err(stray.place.error(format!("{:?} belongs in zoo.cfg", stray.key)));
        }
        if lines.is_empty() {
            return Err(dynamic.place.error("there are no server lines"));
        }
        config.warnings.append(&mut dynamic.warnings);
    }
    Ok((lines, version))
}

fn take_version(config: &mut Properties) -> Result<Option<Zxid>> {
    let Some(entry) = config.take("version") else { return Ok(None) };
    parse_version(&entry.value).map(Some).ok_or_else(|| entry.expected("a hexadecimal zxid"))
}

fn parse_version(hexadecimal: &str) -> Option<Zxid> {
    u64::from_str_radix(hexadecimal, 16).ok().map(Zxid)
}

pub(super) fn parse_members(lines: Vec<Entry>) -> Result<Vec<MemberSpec>> {
    let mut members = BTreeMap::new();
    let mut endpoints = BTreeMap::new();
    for Entry { key, value, place } in lines {
        let line = format!("{key}={value}");
        let member: MemberSpec = line.parse().map_err(|e| place.error(format!("{line:?}: {e}")))?;
        let endpoint = (member.address.host.to_ascii_lowercase(), member.address.peer_port);
        if let Some(other) = endpoints.insert(endpoint, member.id) {
            return Err(place.error(format!("{key} has the same host and port as server.{other}")));
        }
        if let Some(other) = members.insert(member.id, member) {
            return Err(place.error(format!("there are two lines for member {}", other.id)));
        }
    }
    Ok(members.into_values().collect())
}

fn read_id(config: &mut Properties, data_dir: &Path, members: &[MemberSpec]) -> Result<MemberId> {
    let place = Place::file(data_dir.join("myid"));
    let text = match file::read_text(&place.file) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(read.map_err(|error| place.error(error))?),
    };
    let stored = text.as_ref().and_then(|text| text.trim().parse().ok());
    match (config.number("myid", 0..=i64::MAX as MemberId)?, stored, members) {
        (Some(set), Some(stored), _) if set != stored => {
            Err(place.error(format!("this says {stored}, but zoo.cfg says myid={set}")))
        }
        (Some(id), ..) | (_, Some(id), _) => Ok(id),
        // Apache does not read a lone server's file, and Debian ships one that holds a sentence.
        (_, _, []) => Ok(1),
        (_, _, [only]) => Ok(only.id),
        _ if text.is_some() => Err(place.error("this must hold only the N of a server.N line")),
        _ => Err(place.error(
            "this file is missing: check that dataDir is mounted, or on a new member put the N of \
                 its server.N line in it",
        )),
    }
}
