use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;
use zabra_zab::{ClusterVersion, EnsembleId, Member};

use super::*;

const COMMON_LINES: &str = "dataDir=/nonexistent\nmyid=1\nreconfigEnabled=true\n";

struct Fixture {
    directory: TempDir,
    config_path: PathBuf,
}

impl Fixture {
    fn new(lines: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let config_path = directory.path().join("zoo.cfg");
        fs::write(&config_path, format!("{COMMON_LINES}{lines}")).unwrap();
        Self { directory, config_path }
    }

    fn load_settings(&self) -> Settings {
        Settings::load(&self.config_path).unwrap()
    }

    /// Stores a membership whose addresses a `reconfig` set, and returns the lines of a restart.
    fn store_lines(&self, version: u64, lines: &str) -> String {
        let members = lines.split(' ').map(|line| {
            let MemberSpec { id, role, address } = line.parse().unwrap();
            (id, Member { role, address, disk: None, pinned: true })
        });
        let membership = Membership {
            ensemble: EnsembleId(1),
            seed: Zxid::ZERO,
            version: Zxid(version),
            members: members.collect(),
            retired: Default::default(),
            cluster_version: ClusterVersion::FIRST,
        };
        let writer = DynamicConfigWriter::new(&self.load_settings()).unwrap();
        writer.store_membership(&membership).unwrap();
        let members = self.load_settings().ensemble.members;
        let lines: Vec<_> = members.iter().map(MemberSpec::to_string).collect();
        lines.join(" ").replace(":participant", "")
    }

    fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap()
    }
}

#[test]
fn write_back_keeps_comments_line_endings_mode_and_symbolic_link() {
    let lines =
        "# members \\\r\nserver.1 = a:1:\\\r\n  2\r\npeerType=participant\r\nclientPort=3\r\n";
    let fixture = Fixture::new(lines);
    let target_path = fixture.directory.path().join("target.cfg");
    fs::rename(&fixture.config_path, &target_path).unwrap();
    fs::set_permissions(&target_path, PermissionsExt::from_mode(0o640)).unwrap();
    symlink("target.cfg", &fixture.config_path).unwrap();

    for version in [0xa, 0xb] {
        let members = "server.1=a:1:2 server.2=b:1:2";
        assert_eq!(fixture.store_lines(version, members), members);
    }
    let expected = format!(
        "{COMMON_LINES}# members \\\ndynamicConfigFile={}.dynamic.b\nclientPort=3\n",
        fixture.config_path.display()
    );
    assert_eq!(fixture.read_file("target.cfg"), expected.replace('\n', "\r\n"));
    assert_eq!(fixture.read_file("zoo.cfg.bak"), format!("{COMMON_LINES}{lines}"));
    assert!(fixture.config_path.is_symlink());
    for name in ["target.cfg", "zoo.cfg.bak", "zoo.cfg.dynamic.b"] {
        assert_eq!(fixture.directory.path().join(name).metadata().unwrap().mode() & 0o777, 0o640);
    }
}

#[test]
fn own_line_keeps_its_wildcard_host_and_follows_a_new_client_port() {
    let fixture = Fixture::new("clientPort=3\nclientPortAddress=127.0.0.1\nserver.1=0.0.0.0:1:2;3");
    let stored = fixture.store_lines(1, "server.1=a:5:2;4 server.2=b:1:2");
    assert_eq!(stored, "server.1=0.0.0.0:5:2;0.0.0.0:4 server.2=b:1:2");
    assert_eq!(fixture.load_settings().ports.client.unwrap().to_string(), "127.0.0.1:4");
}

#[test]
fn own_line_never_loses_its_client_port_or_opens_a_plaintext_one() {
    let tls = "secureClientPort=3\nssl.keyStore.location=k\nssl.clientAuth=none\n";
    for (settings, reconfigured) in [("", "server.1=a:1:2"), (tls, "server.1=a:1:2;4")] {
        let fixture = Fixture::new(&format!("{settings}server.1=a:1:2;a:3"));
        assert_eq!(fixture.store_lines(1, reconfigured), "server.1=a:1:2;a:3");
    }
}

#[test]
fn membership_without_this_member_or_before_growth_is_not_stored() {
    let lines = "clientPort=3\nserver.1=a:1:2\nserver.2=b:1:2\n";
    for members in ["server.2=b:1:2 server.3=c:1:2", "server.1=a:1:2", "server.1=a:0:0"] {
        let fixture = Fixture::new(lines);
        fixture.store_lines(1, members);
        assert_eq!(fixture.read_file("zoo.cfg"), format!("{COMMON_LINES}{lines}"));
    }
}

#[test]
fn edited_address_survives_until_a_later_membership() {
    let fixture = Fixture::new("clientPort=3\nserver.1=a:1:2");
    let (members, edited) = ("server.1=a:1:2 server.2=b:1:2", "server.1=a:1:2 server.2=c:1:2");
    fixture.store_lines(1, members);
    fs::write(fixture.directory.path().join("zoo.cfg.dynamic.1"), edited.replace(' ', "\n"))
        .unwrap();
    assert_eq!(fixture.store_lines(1, members), edited);
    assert_eq!(fixture.store_lines(2, members), members);
}
