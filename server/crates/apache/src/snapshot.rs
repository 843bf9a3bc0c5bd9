//! Snapshot files, in both directions.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use simd_adler32::Adler32;
use zabra_tree::{Frozen, Meta};
use zabra_wire::{Acl, AclList, DecodeError, Put, Reader, path};
use zabra_zab::Zxid;

use crate::acl::AclTranslator;
use crate::error::{Damage, Fault};
use crate::input::{FORMAT, Input};
use crate::owner;
use crate::replay::Replay;

const MAGIC: &[u8; 4] = b"ZKSN";
const DATABASE_ID: i64 = -1;
/// The id of the open ACL, which the table leaves out.
const OPEN_ACL: i64 = -1;
/// Ends the nodes, and the seal. The root's path is written as empty.
const END: &str = "/";
/// An ACL id and a stored Stat.
const NODE_TRAILER_BYTES: usize = 68;
const WRITE_BYTES: usize = 256 << 10;

/// What follows the seal is optional, and adds nothing to the tree.
pub(crate) fn read(source: impl Read, replay: &mut Replay) -> Result<(), Fault> {
    let mut input = Input::new(source);
    input.header(MAGIC)?;
    for _ in 0..input.i32()? {
        replay.open_session(input.i64()?, input.i32()?);
    }
    let encoded = read_acls(&mut input)?;
    let acls = encoded.iter().map(|(&id, acl)| Ok((id, AclList::parse(acl)?)));
    let mut acls = acls.collect::<Result<BTreeMap<_, _>, DecodeError>>()?;
    acls.insert(OPEN_ACL, AclList::OPEN);

    let mut path = String::new();
    loop {
        match input.str()? {
            END => break,
            "" => path::ROOT.clone_into(&mut path),
            other => other.clone_into(&mut path),
        }
        let length = input.length()?;
        let mut node = Reader::new(input.take(length.unwrap_or(0) + NODE_TRAILER_BYTES)?);
        let data = length.map(|length| node.take(length)).transpose()?;
        let acl = acls.get(&node.i64()?).copied();
        replay.load_node(&path, data, acl, &read_meta(&mut node)?)?;
    }
    let is_sealed = i64::from(input.checksum()) == input.i64()? && input.str()? == END;
    is_sealed.ok_or(Damage::Checksum.into())
}

fn read_acls(input: &mut Input<impl Read>) -> Result<BTreeMap<i64, Vec<u8>>, Fault> {
    let mut acls = BTreeMap::new();
    for _ in 0..input.i32()? {
        let (id, mut entries) = (input.i64()?, Vec::new());
        for _ in 0..input.length()?.unwrap_or(0) {
            entries.push(Acl::new(input.i32()?, input.str()?.to_owned(), input.str()?));
        }
        let mut encoded = Vec::new();
        encoded.put_list(entries);
        acls.insert(id, encoded);
    }
    Ok(acls)
}

fn read_meta(stat: &mut Reader<'_>) -> Result<Meta, DecodeError> {
    Ok(Meta {
        czxid: stat.i64()?,
        mzxid: stat.i64()?,
        ctime: stat.i64()?,
        mtime: stat.i64()?,
        version: stat.i32()?,
        children_created: stat.i32()?,
        aversion: stat.i32()?,
        lifetime: owner::lifetime(stat.i64()?),
        pzxid: stat.i64()?,
    })
}

fn put_meta(out: &mut Vec<u8>, meta: &Meta) {
    for field in [meta.czxid, meta.mzxid, meta.ctime, meta.mtime] {
        out.put_i64(field);
    }
    for field in [meta.version, meta.children_created, meta.aversion] {
        out.put_i32(field);
    }
    out.put_i64(owner::of(meta.lifetime));
    out.put_i64(meta.pzxid);
}

/// Apache takes its zxid and its epoch from this name.
pub fn snapshot_name(zxid: Zxid) -> String {
    format!("snapshot.{:x}", zxid.0)
}

/// Writes a snapshot that every release from 3.4 reads. `/zookeeper/config` is left empty, for
/// Apache to fill from its own settings. The ACLs take over the managed users' restrictions.
pub fn write_snapshot(mut sink: impl Write, tree: &Frozen) -> io::Result<()> {
    let mut out = MAGIC.to_vec();
    out.put_i32(FORMAT);
    out.put_i64(DATABASE_ID);
    out.put_i32(tree.sessions().len() as i32);
    for (id, session) in tree.sessions() {
        out.put_i64(id);
        out.put_i32(session.timeout_ms as i32);
    }

    let open = AclList::OPEN.to_vec();
    let mut translator = AclTranslator::new(tree);
    let acls = translator.list_acls();
    let listed = acls.iter().map(|acl| &**acl).filter(|acl| *acl != open);
    let acl_ids: BTreeMap<&[Acl], i64> = listed.zip(1..).collect();
    out.put_i32(acl_ids.len() as i32);
    for (acl, id) in &acl_ids {
        out.put_i64(*id);
        out.put_list(*acl);
    }

    let mut checksum = Adler32::new();
    for node in tree.nodes() {
        out.put_str(if node.path == path::ROOT { "" } else { &node.path });
        out.put_buffer(if node.path == path::CONFIG { Some(b"") } else { node.data });
        out.put_i64(acl_ids.get(&*translator.translate(&node)).copied().unwrap_or(OPEN_ACL));
        put_meta(&mut out, &node.meta);
        if out.len() >= WRITE_BYTES {
            checksum.write(&out);
            sink.write_all(&out)?;
            out.clear();
        }
    }
    out.put_str(END);
    checksum.write(&out);
    out.put_i64(checksum.finish().into());
    out.put_str(END);
    sink.write_all(&out)?;
    sink.flush()
}
