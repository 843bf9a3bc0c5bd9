//! Quotas, for which the protocol has no requests: clients set and read them as ordinary nodes.
//!
//! The quota on `/a` is `/zookeeper/quota/a/zookeeper_limits`, and the server keeps its usage in
//! the sibling `zookeeper_stats`. Both hold text such as `count=5,bytes=-1`.

pub const ROOT: &str = "/zookeeper/quota";
pub const LIMITS: &str = "zookeeper_limits";
pub const STATS: &str = "zookeeper_stats";

/// The usage in a stats node, and the soft limits in a limits node.
pub const COUNT: &str = "count";
pub const BYTES: &str = "bytes";
pub const HARD_COUNT: &str = "countHardLimit";
pub const HARD_BYTES: &str = "byteHardLimit";

/// As a limit, this means none.
pub const UNSET: i64 = -1;

/// A missing or malformed field is [`UNSET`].
pub fn field(text: &str, key: &str) -> i64 {
    let value = text.split([',', ';']).find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
    value.and_then(|value| value.trim_end_matches('=').parse().ok()).unwrap_or(UNSET)
}

/// The content of a limits node. The stray `=` is Apache's, for the sake of older parsers.
pub fn limits_text([count, bytes, hard_count, hard_bytes]: [Option<u64>; 4]) -> String {
    let soft = |limit: Option<u64>| limit.map_or(UNSET.into(), i128::from);
    let hard = [(HARD_BYTES, hard_bytes), (HARD_COUNT, hard_count)];
    let hard = hard.into_iter().filter_map(|(key, limit)| Some(format!(";{key}={}", limit?)));
    format!("{COUNT}={},{BYTES}={}={}", soft(count), soft(bytes), hard.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_written_as_apache_writes_them_and_read_back() {
        let text = limits_text([None, Some(7), Some(2), None]);
        assert_eq!(text, "count=-1,bytes=7=;countHardLimit=2");
        let fields = [COUNT, BYTES, HARD_COUNT, HARD_BYTES].map(|key| field(&text, key));
        assert_eq!(fields, [UNSET, 7, 2, UNSET]);
    }
}
