//! The verbs, which must do the same against Apache ZooKeeper as against our server.

use std::fs;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use zabra_client::wire::{Create, Op};
use zabra_e2e::loopback::Identity;

use super::Zabra;
use crate::support::*;

#[tokio::test]
async fn against_zabra() -> Result<()> {
    every_verb(Server::Zabra).await
}

#[tokio::test]
async fn against_apache() -> Result<()> {
    every_verb(Server::Apache).await
}

async fn every_verb(server: Server) -> Result<()> {
    let spec = Spec::new(server, 1).set("enforceQuota=true").set("extendedTypesEnabled=true");
    let ensemble = spec.start().await?;
    let (member, zabra) = (&ensemble[1], &Zabra::at(&ensemble[1]));
    nodes(zabra).await?;
    exit_codes(zabra).await?;
    data(zabra).await?;
    subtrees(zabra, member).await?;
    access(zabra, member).await?;
    quotas_in_a_chroot(zabra).await?;
    watches(zabra).await?;
    scripts(zabra).await
}

async fn nodes(zabra: &Zabra) -> Result<()> {
    assert_eq!(zabra.run("create -p /app/a/x one").await?, "Created /app/a/x\n");
    assert_eq!(zabra.run("create -s /app/a-").await?, "Created /app/a-0000000001\n");
    zabra.run("create -t 600000 /app/ttl").await?;
    zabra.run("create -c /app/a/y").await?;
    zabra.run("create -e /app/gone").await?;
    assert_eq!(zabra.run("ls /app/").await?, "a\na-0000000001\nttl\n");
    let listed = "/app\n/app/a\n/app/a/x\n/app/a/y\n/app/a-0000000001\n/app/ttl\n";
    assert_eq!(zabra.run("ls -R /app").await?, listed);
    let drawn = "/app\n├── a\n│   ├── x\n│   └── y\n├── a-0000000001\n└── ttl\n";
    assert_eq!(zabra.run("tree /app").await?, drawn);
    assert_eq!(zabra.run("tree -L 1 /app").await?.lines().count(), 4);
    assert_eq!(zabra.run("getAllChildrenNumber /app").await?, "5\n");

    assert!(zabra.run("set -s -v 0 /app/a/x -5").await?.contains("\ndataVersion = 1\n"));
    zabra.run("sync /app").await?;
    assert!(zabra.run("get -s /app/a/x").await?.starts_with("-5\ncZxid = 0x"));
    assert_eq!(zabra.json("stat /app").await?["stat"]["num_children"], 3);
    zabra.run("delete -v 1 /app/a/x").await.map(drop)
}

async fn exit_codes(zabra: &Zabra) -> Result<()> {
    zabra.fails("get app", 2, "must start with /").await?;
    zabra.fails("get /missing", 3, "/missing: the node does not exist").await?;
    zabra.fails("stat /missing", 3, "does not exist").await?;
    zabra.fails("deleteall /missing", 3, "does not exist").await?;
    zabra.fails("create /missing/child", 3, "the parent").await?;
    zabra.fails("create /app", 4, "already exists").await?;
    zabra.fails("delete /app", 4, "has children").await?;
    zabra.fails("set -v 7 /app x", 4, "version").await?;
    zabra.fails("setAcl /app auth::r", 1, "needs a login").await?;
    Zabra(format!("{}/missing", zabra.0)).fails("ls", 3, "the chroot /missing").await?;
    zabra.fails("deleteall /", 1, "the root").await?;
    zabra.fails("create -p /sealed/child x world:anyone:r", 1, "nobody create").await?;
    zabra.cannot_connect("-server 127.0.0.1:1 ls", "127.0.0.1:1: Connection refused").await
}

async fn data(zabra: &Zabra) -> Result<()> {
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    assert_eq!(zabra.feed("create /bytes -", &bytes).await?.code, Some(0));
    assert!(zabra.attempt("get /bytes").await?.stdout == bytes);
    assert!(zabra.attempt("get --text --raw /bytes").await?.stdout == bytes);

    zabra.feed("set /bytes -", b"\x1b[2J\xff").await?;
    assert_eq!(zabra.run("get --text /bytes").await?, "\\x1b[2J\\xff\n");
    assert_eq!(zabra.json("get /bytes").await?["data_base64"], "G1sySv8=");
    let refused = zabra.feed("set /bytes -", &vec![0; 2 << 20]).await?;
    assert!(refused.stderr.contains("jute.maxbuffer"), "{refused:?}");
    Ok(())
}

/// Together, these paths are far too long for one request.
async fn subtrees(zabra: &Zabra, member: &Member) -> Result<()> {
    let client = member.client().await?;
    let mut paths = vec!["/big".to_owned()];
    paths.extend((0..1500).map(|n| format!("/big/{n:02000}")));
    for paths in paths.chunks(200) {
        let create = |path| Op::Create(Create::new(path, b"", Persistent));
        client.multi(&paths.iter().map(String::as_str).map(create).collect::<Vec<_>>()).await?;
    }
    assert!(zabra.run("ls -R /big").await?.lines().eq(&paths));

    let mut abandoned = zabra.command("ls -R /big").spawn()?;
    drop(abandoned.stdout.take());
    let abandoned = within("ls", abandoned.wait_with_output()).await??;
    assert!(abandoned.status.success() && abandoned.stderr.is_empty(), "{abandoned:?}");

    assert_eq!(zabra.json("rmr /big").await?["deleted"], 1501);
    assert!(!exists(&client, "/big").await?);
    Ok(())
}

async fn access(zabra: &Zabra, member: &Member) -> Result<()> {
    let file = member.home().join("password");
    let ann = format!("--auth ann --password-file {}", file.display());
    fs::write(&file, "\n")?;
    zabra.fails(&format!("whoami {ann}"), 1, "is empty").await?;
    fs::write(&file, "\u{feff}s3:cret \r\n\r\n")?;
    assert!(zabra.run(&format!("whoami {ann}")).await?.contains("digest:ann\n"));

    zabra.run("create -p /home/ann/diary dear").await?;
    zabra.run("create /home/open").await?;
    zabra.run("setAcl -R /home/ann auth::cdrwa --auth ann:s3:cret").await?;
    assert_eq!(zabra.run(&format!("get /home/ann/diary {ann}")).await?, "dear");
    let acl = zabra.run(&format!("getAcl /home/ann/diary {ann}")).await?;
    assert!(acl.starts_with("digest:ann:") && acl.ends_with("=:cdrwa\n"), "{acl}");
    zabra.fails("get /home/ann/diary", 5, "permission denied").await?;

    let partial = zabra.attempt("ls -R /home").await?;
    assert_eq!((partial.code, &*partial.text()), (Some(5), "/home\n/home/ann\n/home/open\n"));
    zabra.fails("deleteall /home", 5, "nothing was deleted: cannot list /home/ann").await?;
    assert_eq!(zabra.json(&format!("deleteall /home -b 2 {ann}")).await?["deleted"], 4);
    Ok(())
}

async fn quotas_in_a_chroot(outside: &Zabra) -> Result<()> {
    let zabra = Zabra(format!("{}/tenant", outside.0));
    outside.run("create -p /tenant/jobs/a 12345").await?;
    zabra.run("setquota -N 2 /jobs").await?;
    zabra.run("setquota -b 100 /jobs").await?;
    let quota = outside.json("listquota /tenant/jobs").await?;
    assert_eq!(quota["nodes"], json!({ "used": 2, "soft": null, "hard": 2 }));
    assert_eq!(quota["bytes"], json!({ "used": 5, "soft": 100, "hard": null }));
    zabra.fails("create /jobs/b", 1, "quota").await?;
    zabra.fails("setquota -n 1 /jobs/a", 1, "nested").await?;
    zabra.fails("setquota -n 1 /", 1, "nested").await?;

    zabra.run("delquota -N /jobs").await?;
    assert_eq!(zabra.run("create /jobs/b").await?, "Created /jobs/b\n");
    assert!(zabra.run("listquota /jobs").await?.contains("bytes: 5 used, soft limit 100,"));
    zabra.run("delquota /jobs").await?;
    assert_eq!(outside.run("ls /zookeeper/quota").await?, "");
    zabra.fails("listquota /jobs", 3, "the quota on /jobs").await
}

async fn watches(zabra: &Zabra) -> Result<()> {
    let mut watchers = Vec::new();
    for line in ["watch -n 2 /w", "stat -w --json /w"] {
        let mut watcher = zabra.command(line).spawn()?;
        let mut notices = BufReader::new(watcher.stderr.as_mut().context("no pipe")?).lines();
        within("the watch", notices.next_line()).await??;
        watchers.push(watcher);
    }
    zabra.run("create -p /w/x").await?;
    let expected =
        ["NodeCreated /w\nNodeCreated /w/x\n", "{\"event\":\"NodeCreated\",\"path\":\"/w\"}\n"];
    for (watcher, expected) in watchers.into_iter().zip(expected) {
        let output = within("the events", watcher.wait_with_output()).await??;
        assert_eq!((output.status.code(), str::from_utf8(&output.stdout)?), (Some(0), expected));
    }
    Ok(())
}

async fn scripts(zabra: &Zabra) -> Result<()> {
    let script = "\u{feff}# set up\r\naddauth digest bob:pw\r\n\r\n\
        create -e '/two words' {\"a\":1} auth::r\r\nget \"/two words\"\r\ngetEphemerals\r\n\
        addWatch /w\r\nremovewatches /w\r\nset /w quiet\r\nget /missing\r\ncreate /never\r\n";
    let outcome = zabra.feed(&format!("-server {}", zabra.0), script.as_bytes()).await?;
    assert_eq!(outcome.text(), "Created /two words\n{\"a\":1}\n/two words\n", "{outcome:?}");
    assert!(outcome.code == Some(3) && outcome.stderr.contains("line 10: /missing"), "{outcome:?}");
    let left = zabra.run("ls").await?;
    assert!(!left.contains("never") && !left.contains("two words"), "{left}");

    let script = format!("create -e /brief\nclose\nconnect {}\nget /brief\n", zabra.0);
    let outcome = zabra.feed("shell", script.as_bytes()).await?;
    assert!(outcome.code == Some(3) && outcome.stderr.contains("line 4: /brief"), "{outcome:?}");
    Ok(())
}

#[tokio::test]
async fn over_mutual_tls() -> Result<()> {
    let mut ensemble = standalone().lay_out()?;
    let home = ensemble[1].home().to_owned();
    let server = Identity::create(&home.join("server"), "CN=localhost")?;
    server.serve_clients(&ensemble[1], &Identity::create(&home.join("ann"), "CN=ann")?)?;
    ensemble.start().await?;
    fs::write(home.join("password"), "test-only\n")?;

    let (zabra, home) = (Zabra(ensemble[1].secure_host().to_string()), home.display());
    let own = format!("--tls-cert {home}/ann.p12 --tls-password-file {home}/password");
    let tls = format!("--tls-ca {home}/server.pem {own}");
    assert!(zabra.run(&format!("whoami {tls}")).await?.contains("x509:CN=ann\n"));
    assert!(zabra.run(&format!("status {tls}")).await?.contains("standalone"));
    zabra.cannot_connect(&format!("ls --tls-ca {home}/ann.pem {own}"), "certificate").await?;
    let anonymous = format!("--tls-ca {home}/server.pem");
    zabra.cannot_connect(&format!("ls {anonymous}"), "--tls-cert").await?;
    assert!(zabra.attempt(&format!("status {anonymous}")).await?.text().contains("--tls-cert"));
    zabra.fails(&format!("ls --tls-ca {home}/absent.pem"), 1, "absent.pem").await?;

    // The certificate does not name this address.
    ensemble.kill()?;
    ensemble[1].configure("secureClientPortAddress=127.0.0.2")?;
    ensemble.start().await?;
    let misnamed = Zabra(format!("127.0.0.2:{}", ensemble[1].secure_port));
    misnamed.cannot_connect(&format!("ls {tls}"), "certificate").await
}
