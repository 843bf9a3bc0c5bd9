//! The two servers, and where they are.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Server {
    Apache,
    Zabra,
}

impl Server {
    /// The command line, less the path of zoo.cfg.
    pub(super) fn command_line(self) -> Vec<OsString> {
        match self {
            Self::Zabra => vec![zabra_binary().into(), "serve".into()],
            Self::Apache => {
                let main = "org.apache.zookeeper.server.quorum.QuorumPeerMain";
                ["java", "-Xmx2g", "-cp", &apache_classpath(), main].map(OsString::from).into()
            }
        }
    }
}

/// `$ZABRA`, or the workspace's debug build.
pub fn zabra_binary() -> PathBuf {
    env::var_os("ZABRA").map_or_else(|| target_dir().join("debug/zabra"), PathBuf::from)
}

/// The previous release's `zabra`, which `make released` builds.
pub fn get_released_binary() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/released/bin/zabra")
}

pub(super) fn target_dir() -> PathBuf {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    workspace.join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Where `e2e/install-tools` puts what is not a system package.
pub fn tools_dir() -> PathBuf {
    target_dir().join("e2e-tools")
}

/// `$ZOOKEEPER_CLASSPATH`, or ZooKeeper 3.9 with the system's copies of its libraries.
pub fn apache_classpath() -> String {
    // Jute goes first, or the manifest of the other jar would bring in the system's older one.
    let own = ["zookeeper-jute", "zookeeper"]
        .map(|jar| format!("{}/zookeeper/{jar}.jar", tools_dir().display()));
    // That manifest leaves out what TLS and logging need.
    let libraries =
        ["netty-codec", "netty-resolver", "netty-transport-native-unix-common", "slf4j-simple"]
            .map(|jar| format!("/usr/share/java/{jar}.jar"));
    env::var("ZOOKEEPER_CLASSPATH").unwrap_or_else(|_| [&own[..], &libraries].concat().join(":"))
}
