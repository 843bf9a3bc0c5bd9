//! The znodes that a run works on, all below a root that no one else has.

use std::collections::VecDeque;

use anyhow::{Context, Result, anyhow, ensure};
use zabra_client::{Call, Client, ConnectString, Connection, Events, Host};
use zabra_wire::{
    ANY_VERSION, AclList, AclRef, Create, CreateMode, ErrorCode, Request, Secret, path, perms, xid,
};

use super::Args;
use super::traffic::Writes;
use crate::target::Endpoint;

pub const DIRECTORY_SIZE: u32 = 1000;
pub const KEY_NAME_LEN: usize = "key-000".len();

/// The bytes, and the calls, that setting up and cleaning up keep in flight.
const WINDOW_BYTES: usize = 4 << 20;
const WINDOW_CALLS: usize = 1000;

/// Paths here are the server's own, with any chroot included.
pub struct Fixture {
    pub args: Args,
    endpoint: Endpoint,
    client: Client,
    root: String,
    acl: Vec<u8>,
    /// Every key's path, end to end. All have one length.
    key_paths: String,
    key_path_len: usize,
    /// What follows the key's number in every value.
    filler: Vec<u8>,
}

impl Fixture {
    /// Connects, and creates the root.
    pub async fn claim(args: Args) -> Result<Self> {
        let mut endpoint = args.target.load()?;
        let chroot = std::mem::replace(&mut endpoint.servers.chroot, path::ROOT.to_owned());
        let (client, _) = endpoint.connect().await?;

        // A user who logs in gets keys that no one else may use.
        let (scheme, id) =
            if endpoint.credential.is_some() { ("auth", "") } else { ("world", "anyone") };
        let mut acl = Vec::new();
        AclList::build(&mut acl, [AclRef { perms: perms::ALL, scheme, id }]);

        let prefix = path::join(&chroot, "zabra-bench-");
        let created = client.create(&prefix, b"", CreateMode::PersistentSequential).await;
        let (root, _) = created.with_context(|| format!("cannot create a node in {chroot}"))?;

        let base = format!("{root}{}", "/level".repeat(usize::from(args.depth) - 3));
        let key_path =
            |key| format!("{base}/{:05}/key-{:03}", key / DIRECTORY_SIZE, key % DIRECTORY_SIZE);
        let (key_path_len, key_paths) = (key_path(0).len(), (0..args.keys).map(key_path).collect());
        // Random, so that a server that compresses gains nothing by it.
        let mut filler = vec![0; args.value_size as usize - size_of::<u32>()];
        fastrand::Rng::with_seed(0).fill(&mut filler);
        Ok(Self { args, endpoint, client, root, acl, key_paths, key_path_len, filler })
    }

    pub fn root(&self) -> &str {
        &self.root
    }

    /// The parent of sequential nodes.
    pub fn queue(&self) -> String {
        path::join(&self.root, "queue")
    }

    pub fn queue_prefix(&self) -> String {
        path::join(&self.queue(), "item-")
    }

    #[inline]
    pub fn key_path(&self, key: u32) -> &str {
        &self.key_paths[key as usize * self.key_path_len..][..self.key_path_len]
    }

    pub fn directory_of(&self, key: u32) -> &str {
        &self.key_path(key)[..self.key_path_len - KEY_NAME_LEN - 1]
    }

    pub fn acl(&self) -> AclList<'_> {
        AclList::parse(&self.acl).expect("encoded by `claim`")
    }

    /// A key's value, which never changes: its number, then the filler.
    pub fn value(&self, key: u32) -> Vec<u8> {
        [&key.to_be_bytes(), &self.filler[..]].concat()
    }

    #[inline]
    pub fn is_value(&self, key: u32, data: &[u8]) -> bool {
        data.strip_prefix(&key.to_be_bytes()) == Some(&self.filler)
    }

    pub async fn populate(&self) -> Result<()> {
        let create = |path: &str, data: &[u8]| {
            let open = Create::new(path, data, CreateMode::Persistent);
            self.client.create_with(Create { acl: self.acl(), ..open })
        };
        let directories = self.directories().into_iter().map(|path| create(&path, b""));
        let keys = (0..self.args.keys).map(|key| create(self.key_path(key), &self.value(key)));
        self.each(directories.chain(keys), |created| created.map(drop)).await
    }

    /// Checks that every server holds exactly the writes that were acknowledged.
    pub async fn audit(&self, acknowledged: Writes) -> Result<()> {
        for (index, host) in self.endpoint.servers.hosts.iter().enumerate() {
            let (client, _) = self.client(index).await?;
            let mut found = Writes::default();
            if acknowledged.sets > 0 {
                let keys = (0..self.args.keys).map(|key| client.exists(self.key_path(key)));
                self.each(keys, |stat| {
                    found.sets += stat?.ok_or(ErrorCode::NoNode)?.version as u64;
                    Ok(())
                })
                .await?;
            }
            let queue = client.exists(&self.queue()).await?;
            found.creates = queue.map_or(0, |stat| stat.num_children as u64);
            client.close().await?;
            ensure!(found == acknowledged, "{host} holds {found:?}, not {acknowledged:?}");
        }
        Ok(())
    }

    /// Removes whatever exists of the znodes, unless they are to be kept.
    pub async fn release(&self) -> Result<()> {
        if !self.args.keep {
            self.client.sync(&self.root).await?;
            // The queue may be too long to list, but its Stat tells how many names it gave out.
            let queue = self.client.exists(&self.queue()).await?.unwrap_or_default();
            let issued = if queue.num_children > 0 {
                queue.cversion.midpoint(queue.num_children)
            } else {
                0
            };
            let prefix = self.queue_prefix();
            let items = (0..issued).map(|item| format!("{prefix}{item:010}"));
            let keys = (0..self.args.keys).map(|key| self.key_path(key).to_owned());
            let directories = self.directories().into_iter().rev();
            let paths = items.chain(keys).chain(directories).chain([self.root.clone()]);
            let deletes = paths.map(|path| self.client.delete(&path, ANY_VERSION));
            self.each(deletes, |deleted| match deleted {
                Err(ErrorCode::NoNode) => Ok(()),
                other => other,
            })
            .await?;
        }
        Ok(self.client.close().await?)
    }

    /// The session of connection number `index`, on a server that has seen every earlier write.
    pub async fn client(&self, index: usize) -> Result<(Client, Events)> {
        let servers =
            ConnectString { hosts: vec![self.host(index).clone()], chroot: path::ROOT.into() };
        let (client, events) = Endpoint { servers, ..self.endpoint.clone() }.connect().await?;
        client.sync(&self.root).await?;
        Ok((client, events))
    }

    /// A bare connection number `index`, with a session and logged in.
    pub async fn connection(&self, index: usize) -> Result<Connection> {
        let (host, Endpoint { options, credential, .. }) = (self.host(index), &self.endpoint);
        let open = async {
            let mut connection = Connection::open(host, options.tls.as_ref()).await?;
            connection.handshake(&options.session, 0).await?;
            if let Some(auth) = credential {
                let credential = Secret(auth.as_bytes());
                call(&mut connection, &Request::Auth { scheme: "digest", credential }).await?;
            }
            anyhow::Ok(connection)
        };
        let opened = tokio::time::timeout(options.patience, open).await;
        opened.unwrap_or_else(|_| Err(anyhow!("no answer"))).with_context(|| {
            format!("cannot open connection {} to {host} (is maxClientCnxns too low?)", index + 1)
        })
    }

    fn host(&self, index: usize) -> &Host {
        &self.endpoint.servers.hosts[index % self.endpoint.servers.hosts.len()]
    }

    /// Everything between the root and the keys, parents first.
    fn directories(&self) -> Vec<String> {
        let above = path::ancestors(self.directory_of(0)).skip(1);
        let mut all: Vec<_> = above.take_while(|path| *path != self.root).collect();
        all.reverse();
        let first_keys = (0..self.args.keys).step_by(DIRECTORY_SIZE as usize);
        all.extend(first_keys.map(|key| self.directory_of(key)));
        all.into_iter().map(str::to_owned).chain([self.queue()]).collect()
    }

    /// Makes the calls, a window of them at a time, and passes each result to `check`.
    async fn each<T>(
        &self,
        mut calls: impl Iterator<Item = Call<T>>,
        mut check: impl FnMut(Result<T, ErrorCode>) -> Result<(), ErrorCode>,
    ) -> Result<()> {
        let size = (WINDOW_BYTES / self.args.value_size as usize).clamp(1, WINDOW_CALLS);
        let mut window: VecDeque<_> = calls.by_ref().take(size).collect();
        while let Some(call) = window.pop_front() {
            check(call.await)?;
            window.extend(calls.next());
        }
        Ok(())
    }
}

/// Makes one request on a connection that has nothing in flight.
pub async fn call(connection: &mut Connection, request: &Request<'_>) -> Result<()> {
    connection.queue(if matches!(request, Request::Auth { .. }) { xid::AUTH } else { 0 }, request);
    let error = connection.receive().await?.header.error;
    error.map_or(Ok(()), Err).with_context(|| format!("{:?} failed", request.opcode()))
}
