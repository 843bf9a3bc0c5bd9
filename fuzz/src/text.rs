//! What people write, and the files that describe a member's surroundings.

use std::fs;
use std::path::Path;

use tempfile::NamedTempFile;
use zabra::backup::Location;
use zabra::credentials::jaas;
use zabra::inspect::resident_pages;
use zabra::settings::{Jaas, JvmFlags, Password, Settings, Store, file, memory};
use zabra::shell::acl::AclText;
use zabra::shell::words;
use zabra::tls::stores;
use zabra_client::ConnectString;
use zabra_zab::MemberSpec;

use crate::Target;

pub const SETTINGS: Target = Target {
    name: "settings",
    run: |input| {
        // The last lines keep the input from naming files to read.
        let text = file::decode(input) + "\n\ndataDir=/nonexistent\ndynamicConfigFile=\n";
        Settings::parse(&text).is_ok()
    },
    examples: || {
        let config = "myid=1\nclientPort=2181\ntickTime=2000\njute.maxbuffer=0xfffff\n\
            server.1=a:1:2;2181\nserver.2=[::1]:1:2:observer\nssl.enabledProtocols=TLSv1.3\n\
            enforce.auth.enabled=true\nenforce.auth.schemes=ip,\\\n sasl\n# \\u00e9\nsnapCount=1";
        vec![config.into()]
    },
};

/// `java.env`. Whatever it sources is the same script again, so no file is read.
pub const JVM_FLAGS: Target = Target {
    name: "jvm-flags",
    run: |input| {
        let read_file = |_: &Path| Ok(file::decode(input));
        let environment = [("JVMFLAGS".to_owned(), "-Xmx1g".to_owned())].into();
        let flags =
            JvmFlags::collect(Some(Path::new("/nonexistent/zoo.cfg")), environment, &read_file);
        let config = "dataDir=/nonexistent\nclientPort=1";
        flags.and_then(|flags| Settings::parse_with_flags(config, flags)).is_ok()
    },
    examples: || {
        let examples = [
            "export JVMFLAGS=\"$JVMFLAGS -Djute.maxbuffer=${SIZE:-9} \\\n -Dhost=$(hostname)\" # a",
            "A=('-Dzookeeper.maxCnxns=1'); f() { KAFKA_OPTS+=\" ${A[@]}\"; }; f 2>&1 <<E\n`\nE\n",
            "if [ -n \"$A\" ]; then JVMFLAGS=-Xms`b`; fi; case $A in a|b) unset B;; esac",
        ];
        examples.map(Vec::from).into()
    },
};

pub const JAAS: Target = Target {
    name: "jaas",
    run: |input| {
        let file = file_of(input);
        jaas::read(&Jaas { path: file.path().into(), section: "Server".into() }).is_ok()
    },
    examples: || vec![br#"/* a */ Server { b.C required user_a="\"b" c='d'; }; // e"#.into()],
};

/// A key store or a trust store, in any of the formats.
pub const KEY_STORE: Target = Target {
    name: "key-store",
    run: |input| {
        let (file, password) = (file_of(input), Password::Text("secret".into()));
        let contents = stores::read(&Store { path: file.path().into(), password });
        contents.is_ok_and(|contents| !contents.trusted.is_empty())
    },
    examples: || {
        let (pem, certificate) = example_identity();
        vec![pem.into(), certificate]
    },
};

/// A key and its certificate in PEM, and the certificate in DER.
pub fn example_identity() -> (String, Vec<u8>) {
    let made = rcgen::generate_simple_self_signed(["zk1".to_owned()]).expect("a valid name");
    (made.signing_key.serialize_pem() + &made.cert.pem(), made.cert.der().to_vec())
}

fn file_of(contents: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().expect("a temporary file");
    fs::write(&file, contents).expect("room for it");
    file
}

/// `/proc/self/cgroup` or `/proc/self/statm`.
pub const PROC_FILE: Target = Target {
    name: "proc-file",
    run: |input| {
        let mount = tempfile::tempdir().expect("a temporary directory");
        fs::write(mount.path().join("memory.max"), "1\n").expect("room for a file");
        let text = String::from_utf8_lossy(input);
        memory::lowest_limit(&text, mount.path()).is_some() | resident_pages(&text).is_some()
    },
    examples: || vec![b"4:memory:/a\n0::/a/b\n".into(), b"640 255 232 5 0 89 0\n".into()],
};

/// Where a backup is to go. Nothing is opened or dialled.
pub const BACKUP_LOCATION: Target = Target {
    name: "backup-location",
    run: |input| {
        let text = String::from_utf8_lossy(input);
        let path = Path::new(&*text);
        _ = Location::is_folder(path);
        Location::new(path).is_ok_and(|folder| folder.join("name").to_string().ends_with("name"))
    },
    examples: || ["a/b/", "s3://a/b"].map(Vec::from).into(),
};

/// A server line, a connect string or an ACL. A server line must print as it parses.
pub const ARGUMENT: Target = Target {
    name: "argument",
    run: |input| {
        let text = String::from_utf8_lossy(input);
        let line = text.parse::<MemberSpec>();
        if let Ok(member) = &line {
            assert_eq!(member.to_string().parse().as_ref(), Ok(member));
        }
        line.is_ok() | text.parse::<ConnectString>().is_ok() | text.parse::<AclText>().is_ok()
    },
    examples: || {
        let examples = [
            "server.1=[::1]:1:2:observer;a:3",
            "a:1,[::1]:2/b",
            "digest:a:D/InIHSb7yEEbrWz8b9l71RjZJU=:rw,world:anyone:r",
        ];
        examples.map(Vec::from).into()
    },
};

/// A line typed into the shell. Completion slices it where each word starts.
pub const SHELL_LINE: Target = Target {
    name: "shell-line",
    run: |input| {
        let line = String::from_utf8_lossy(input);
        assert!(words::split(&line).all(|word| line[word.start..].contains(word.text)));
        let flagged = words::with_long_flags(words::split(&line).map(|word| word.text));
        assert_eq!(flagged.len(), words::split(&line).count());
        words::split(&line).all(|word| !word.is_open)
    },
    examples: || vec![br#" set "/a b" {"k":'v'} ''"#.into(), b"reconfig -add a".into()],
};
