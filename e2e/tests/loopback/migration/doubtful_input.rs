//! Input that `zabra import` and `zabra export` accept only with a flag, or report.

use std::fs;
use std::path::PathBuf;

use super::*;

fn convert(verb: &str, sources: &[&PathBuf], to: &Path) -> Command {
    let mut command = zabra(verb, &[("to", &to)]);
    for source in sources {
        command.arg("--from").arg(source);
    }
    command
}

async fn copy_directory(directory: &Path) -> Result<PathBuf> {
    let copy = directory.with_extension("copy");
    run(Command::new("cp").arg("-r").arg(directory).arg(&copy)).await?;
    Ok(copy)
}

/// Stops a follower, creates `/late` on the other two members, and stops those. Returns the data
/// directories of the lagging member, the leader and the other follower.
async fn stop_with_lagging_member(ensemble: &mut Ensemble) -> Result<[PathBuf; 3]> {
    let (leader, followers) = ensemble.roles().await?;
    ensemble[followers[0]].kill()?;
    let client = ensemble[leader].client().await?;
    client.create("/late", b"", Persistent).await?;
    ensemble.kill()?;
    Ok([followers[0], leader, followers[1]].map(|id| ensemble[id].data_dir()))
}

/// Changes the digest in the last transaction that a member logged, and corrects the checksum.
fn change_logged_digest(data_dir: &Path) -> Result<()> {
    const HEADER_BYTES: usize = 16;
    const ADLER_MODULUS: u64 = 65521;
    let directory = data_dir.join("version-2");
    let parse_zxid = |name: &String| u64::from_str_radix(name.strip_prefix("log.")?, 16).ok();
    let newest = names_in(&directory)?.into_iter().max_by_key(parse_zxid).context("no log")?;
    let mut log = fs::read(directory.join(&newest))?;
    let (mut offset, mut last) = (HEADER_BYTES, None);
    while let length @ 1.. = u32::from_be_bytes(log[offset + 8..offset + 12].try_into()?) as usize {
        last = Some(offset + 12..offset + 12 + length);
        offset += 12 + length + 1;
    }
    let payload = last.context("the log is empty")?;
    log[payload.end - 1] ^= 1;
    let (low, high) = log[payload.clone()].iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u64::from(byte)) % ADLER_MODULUS;
        (low, (high + low) % ADLER_MODULUS)
    });
    log[payload.start - 12..payload.start - 4].copy_from_slice(&(high << 16 | low).to_be_bytes());
    Ok(fs::write(directory.join(newest), log)?)
}

/// The directories of a stopped Apache ensemble, as from [`stop_with_lagging_member`].
async fn create_apache_directories(snapshot_interval: usize) -> Result<(Ensemble, [PathBuf; 3])> {
    let spec = spec(Server::Apache, 3).set(format!("snapCount={snapshot_interval}"));
    let mut apache = spec.set("preAllocSize=1024").start().await?;
    let client = apache[1].client().await?;
    for _ in 0..100 {
        client.create("/item-", b"", PersistentSequential).await?;
    }
    let directories = stop_with_lagging_member(&mut apache).await?;
    Ok((apache, directories))
}

#[tokio::test]
async fn import_of_minority_or_duplicate_member_fails_without_flag() -> Result<()> {
    let (apache, [lagging, leader, _]) = create_apache_directories(20).await?;
    let (to, copy) = (apache[1].home().join("imported"), copy_directory(&lagging).await?);
    let minority = "1 of 3 voters (listed in /zookeeper/config)";
    refused(&mut convert("import", &[&lagging], &to), minority).await?;
    for duplicate in [&lagging, &copy] {
        refused(&mut convert("import", &[&lagging, duplicate], &to), "the same member").await?;
    }
    fs::write(copy.join("myid"), "4\n")?;
    refused(&mut convert("import", &[&lagging, &copy], &to), minority).await?;

    let printed = run(&mut convert("import", &[&lagging, &leader], &to)).await?;
    assert!(printed.contains(&format!("from {}", leader.display())), "{printed}");
    let mut accepted = convert("import", &[&lagging], &to.with_extension("minority"));
    run(accepted.arg("--allow-minority")).await.map(drop)
}

#[tokio::test]
async fn import_with_digest_mismatch_uses_other_member_or_fails_without_flag() -> Result<()> {
    let (apache, [lagging, leader, follower]) = create_apache_directories(100_000).await?;
    let to = |name| apache[1].home().join(name);
    // Without a second snapshot, the files may not list the voters.
    refused(&mut convert("import", &[&lagging], &to("minority")), "1 of 3 voters").await?;

    change_logged_digest(&leader)?;
    for (name, sources) in [("first", [&leader, &follower]), ("last", [&follower, &leader])] {
        let printed = run(&mut convert("import", &sources, &to(name))).await?;
        assert!(printed.contains(&format!("from {}", follower.display())), "{printed}");
    }
    // The lagging member matches its digest, but lacks an acknowledged write.
    let mut import = convert("import", &[&leader, &lagging], &to("mismatch"));
    refused(&mut import, "--allow-digest-mismatch").await?;
    let printed = run(import.arg("--allow-digest-mismatch")).await?;
    assert!(printed.contains(&format!("from {}", leader.display())), "{printed}");
    Ok(())
}

#[tokio::test]
async fn export_of_minority_duplicate_or_foreign_member_fails_without_flag() -> Result<()> {
    let mut ensemble = spec(Server::Zabra, 3).start().await?;
    let [lagging, leader, _] = stop_with_lagging_member(&mut ensemble).await?;
    let mut other = spec(Server::Zabra, 1).start().await?;
    other.kill()?;
    let (to, copy) = (ensemble[1].home().join("exported"), copy_directory(&lagging).await?);
    for (sources, expected) in [
        (&[&lagging][..], "1 of 3 voters"),
        (&[&lagging, &lagging], "the same member"),
        (&[&lagging, &copy], "the same member"),
        (&[&lagging, &leader, &other[1].data_dir()], "different ensembles"),
    ] {
        refused(&mut convert("export", sources, &to), expected).await?;
    }

    let printed = run(&mut convert("export", &[&leader, &lagging], &to)).await?;
    assert!(printed.contains("wrote 5 znodes"), "{printed}");
    let mut accepted = convert("export", &[&lagging], &to.with_extension("minority"));
    assert!(run(accepted.arg("--allow-minority")).await?.contains("wrote 4 znodes"));
    Ok(())
}

#[tokio::test]
async fn import_reports_ttl_nodes_large_nodes_and_acl_schemes_with_their_settings() -> Result<()> {
    let mut source = spec(Server::Zabra, 1).set("jute.maxbuffer=3000000").start().await?;
    let client = source[1].client().await?;
    furnish(&client, "/app").await?;
    client.create("/large", &vec![7; 2_000_000], Persistent).await?;
    client.set_acl("/large", &[Acl::new(perms::ALL, "sasl", "solr")], ANY_VERSION).await?;
    source.kill()?;
    let exported = source[1].home().join("exported");
    run(&mut convert("export", &[&source[1].data_dir()], &exported)).await?;

    let mut check = zabra("import", &[("from", &exported)]);
    let printed = run(check.args(["--check", "--without-logs"])).await?;
    for expected in [
        "1 TTL nodes: set extendedTypesEnabled=true",
        "1 znodes over 1 MiB, the largest /large with 2000000 bytes: set jute.maxbuffer=2001030",
        "1 znodes with the ACL scheme sasl: set java.security.auth.login.config",
        "5 znodes with the ACL scheme ip",
    ] {
        assert!(printed.contains(expected), "expected {expected:?} in:\n{printed}");
    }
    Ok(())
}
