//! The contents of an imported tree that depend on a setting.

use std::collections::BTreeMap;

use zabra_tree::{Frozen, Lifetime};

/// The default of `jute.maxbuffer`.
const REQUEST_BYTES_DEFAULT: usize = 0xf_ffff;
/// Room in a request for its header, its path and an ACL.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

/// One line for each kind of content, with the setting that it needs.
pub fn list_requirements(tree: &Frozen) -> Vec<String> {
    let (mut ttl_count, mut large_count, mut largest) = (0, 0, (0, String::new()));
    let mut node_counts: BTreeMap<&str, usize> = BTreeMap::new();
    for node in tree.nodes() {
        ttl_count += usize::from(matches!(node.meta.lifetime, Lifetime::Ttl { .. }));
        let schemes = || node.acl.iter().map(|entry| entry.id.scheme.as_str());
        for (index, scheme) in schemes().enumerate() {
            let is_first = schemes().position(|other| other == scheme) == Some(index);
            *node_counts.entry(scheme).or_default() += usize::from(is_first);
        }
        let data_bytes = node.data.map_or(0, <[u8]>::len);
        if data_bytes > REQUEST_BYTES_DEFAULT {
            large_count += 1;
            largest = largest.max((data_bytes, node.path));
        }
    }

    let mut lines = Vec::new();
    if ttl_count > 0 {
        lines.push(format!("{ttl_count} TTL nodes: set extendedTypesEnabled=true to create more"));
    }
    if large_count > 0 {
        let (data_bytes, path) = largest;
        lines.push(format!(
            "{large_count} znodes over 1 MiB, the largest {path} with {data_bytes} bytes: set \
             jute.maxbuffer={} or more to write them",
            data_bytes + path.len() + REQUEST_OVERHEAD_BYTES
        ));
    }
    for (scheme, node_count) in node_counts {
        let requirement = match scheme {
            "world" | "digest" => "needs no setting",
            "ip" => "needs no setting, but clients must keep their addresses",
            "sasl" => {
                "set java.security.auth.login.config to a JAAS file with those users, or create \
                 ZooUsers; Kerberos is not supported"
            }
            "x509" => "set secureClientPort, ssl.keyStore.location and ssl.trustStore.location",
            _ => "Zabra has no such scheme, so those entries match no client",
        };
        lines.push(format!("{node_count} znodes with the ACL scheme {scheme}: {requirement}"));
    }
    lines
}
