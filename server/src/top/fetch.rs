//! What the browser asks of a server.

use std::collections::HashMap;

use anyhow::Result;
use zabra_client::Client;
use zabra_wire::{Acl, ErrorCode, Stat};

use crate::shell::subtree::{BATCH_NODES, Subtree};

/// What the user is looking at.
#[derive(Clone, PartialEq, Eq)]
pub struct Focus {
    pub directory: String,
    pub node: String,
}

pub struct Sight {
    /// `None` if the children are as they were.
    pub listing: Option<Result<(Vec<String>, Stat), ErrorCode>>,
    pub detail: Detail,
}

/// Each part takes a permission of its own.
pub struct Detail {
    pub path: String,
    pub data: Result<Vec<u8>, ErrorCode>,
    pub acl: Result<Vec<Acl>, ErrorCode>,
    pub stat: Option<Stat>,
}

pub async fn look(
    client: Client,
    Focus { directory, node }: Focus,
    listed_at: Option<i64>,
) -> Sight {
    let (data, acl, stat) = (client.get_data(&node), client.get_acl(&node), client.exists(&node));
    // A directory can have a million children, so it is listed again only after a change.
    let changed_at = client.exists(&directory).await.ok().flatten().map(|stat| stat.pzxid);
    let listing = match listed_at {
        Some(_) if listed_at == changed_at => None,
        _ => Some(client.get_children(&directory).await),
    };
    let detail = Detail {
        path: node,
        data: data.await.map(|(data, _)| data),
        acl: acl.await.map(|(acl, _)| acl),
        stat: stat.await.ok().flatten(),
    };
    Sight { listing, detail }
}

/// A node together with all that is below it.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub nodes: u64,
    pub bytes: u64,
    /// An ACL hid some of it.
    pub is_partial: bool,
}

/// By the name of a child.
pub type Sizes = HashMap<String, Size>;

/// Visits every node below `directory`, but reads no data.
pub async fn measure(client: Client, directory: String) -> Result<Sizes> {
    let Subtree { nodes } = Subtree::read(&client, &directory, None).await?;
    let mut sizes = Vec::with_capacity(nodes.len());
    for batch in nodes.chunks(BATCH_NODES) {
        let calls: Vec<_> = batch.iter().map(|node| client.exists(&node.path)).collect();
        for (node, call) in batch.iter().zip(calls) {
            let bytes = match call.await {
                Ok(Some(stat)) => stat.data_length.unsigned_abs().into(),
                Ok(None) | Err(ErrorCode::NoAuth) => 0,
                Err(error) => return Err(error.into()),
            };
            sizes.push(Size { nodes: 1, bytes, is_partial: node.denied });
        }
    }
    for (parent, node) in nodes.iter().enumerate().rev() {
        for child in node.children.clone() {
            let Size { nodes, bytes, is_partial } = sizes[child];
            sizes[parent].nodes += nodes;
            sizes[parent].bytes += bytes;
            sizes[parent].is_partial |= is_partial;
        }
    }
    Ok(nodes[0].children.clone().map(|at| (nodes[at].name().to_owned(), sizes[at])).collect())
}
