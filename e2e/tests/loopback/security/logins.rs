use std::fs;

use zabra_client::wire::{Acl, perms};
use zabra_e2e::loopback::apache_classpath;

use super::*;

const MODULE: &str = "org.apache.zookeeper.server.auth.DigestLoginModule required";

/// The example in Apache's guide, for the password `test`.
const SUPER_DIGEST: &str = "super:D/InIHSb7yEEbrWz8b9l71RjZJU=";

/// Logs in with each of these sections of the file in turn, and returns a line about each.
async fn log_in_from_java(member: &Member, jaas: &Path, sections: &[&str]) -> Result<String> {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &apache_classpath()]);
    java.arg(format!("-Djava.security.auth.login.config={}", jaas.display()));
    java.args(["-Dstdout.encoding=UTF-8", "-Dfile.encoding=UTF-8"]);
    java.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/loopback/security/SaslClient.java"));
    run(java.arg(member.host().to_string()).args(sections)).await
}

#[tokio::test]
async fn the_java_client_logs_in_by_sasl_and_follows_a_changed_password() -> Result<()> {
    let mut ensemble = standalone().set("sessionRequireClientSASLAuth=true").lay_out()?;
    let jaas = ensemble[1].home().join("jaas.conf");
    let write = |password: &str| {
        let client = |section, password| {
            format!("{section} {{ {MODULE} username=\"zoë\" password=\"{password}\"; }};\r\n")
        };
        let server = format!("Server {{\r\n {MODULE}\r\n user_zoë=\"{password}\";\r\n}};\r\n");
        fs::write(&jaas, server + &client("Old", "hünter2") + &client("New", "密码hunter3"))
    };
    write("hünter2")?;
    ensemble[1].configure(&format!("java.security.auth.login.config={}", jaas.display()))?;
    ensemble.start().await?;
    let member = &ensemble[1];
    let log_in = async || log_in_from_java(member, &jaas, &["Old", "New"]).await;
    let before = log_in().await?;
    assert!(before.contains("Old is zoë\nNew is refused: AUTHFAILED\n"), "{before}");

    write("密码hunter3")?;
    logged(member, "reloaded the JAAS users").await?;
    let after = log_in().await?;
    assert!(after.contains("Old is refused: AUTHFAILED\nNew is zoë\n"), "{after}");

    let anonymous = member.client().await?;
    assert_eq!(anonymous.exists("/").await, Err(ErrorCode::SessionClosedRequireAuth));
    assert!(!member.log().contains("nter"));
    Ok(())
}

#[tokio::test]
async fn a_sasl_login_lends_nothing_to_the_next() -> Result<()> {
    let mut ensemble = standalone().lay_out()?;
    let jaas = ensemble[1].home().join("jaas.conf");
    let logins =
        [("Ann", "ann", "a"), ("Unknown", "eve", "a"), ("Other", "bob", "a"), ("Bob", "bob", "b")];
    let clients = logins.map(|(section, name, password)| {
        format!(r#"{section} {{ {MODULE} username="{name}" password="{password}"; }};"#)
    });
    let server = format!(r#"Server {{ {MODULE} user_ann="a" user_bob="b"; }};"#);
    fs::write(&jaas, server + &clients.concat())?;
    ensemble[1].configure(&format!("java.security.auth.login.config={}", jaas.display()))?;
    ensemble.start().await?;

    let said = log_in_from_java(&ensemble[1], &jaas, &logins.map(|(section, ..)| section)).await?;
    let refusals = "Unknown is refused: AUTHFAILED\nOther is refused: AUTHFAILED";
    assert!(said.contains(&format!("Ann is ann\n{refusals}\nBob is bob\n")), "{said}");
    Ok(())
}

#[tokio::test]
async fn the_super_user_passes_every_acl_on_every_member() -> Result<()> {
    let setting = format!("DigestAuthenticationProvider.superDigest={SUPER_DIGEST}");
    let ensemble = three_members().set(setting).start().await?;
    let owner = ensemble[1].client().await?;
    owner.create("/locked", b"", Persistent).await?;
    owner.set_acl("/locked", &[Acl::new(perms::ALL, "ip", "192.0.2.0/24")], ANY_VERSION).await?;
    for member in ensemble.members() {
        let client = member.client().await?;
        client.add_auth("digest", b"super:guess").await?;
        assert_eq!(client.set_data("/locked", b"", ANY_VERSION).await, Err(ErrorCode::NoAuth));
        client.add_auth("digest", b"super:test").await?;
        client.set_data("/locked", b"", ANY_VERSION).await?;
    }
    Ok(())
}

#[tokio::test]
async fn kerberos_is_refused_by_name() -> Result<()> {
    let mut ensemble = standalone().start().await?;
    let opening_token = [0x60, 0x82, 0x02, 0x4b, 0x06, 0x09];
    assert_eq!(ensemble[1].client().await?.sasl(&opening_token).await, Err(ErrorCode::AuthFailed));
    logged(&ensemble[1], "Kerberos (GSSAPI) is not supported").await?;

    ensemble.kill()?;
    let jaas = ensemble[1].home().join("jaas.conf");
    fs::write(&jaas, "Server {\n com.sun.security.auth.module.Krb5LoginModule required;\n};")?;
    ensemble[1].configure(&format!("java.security.auth.login.config={}", jaas.display()))?;
    assert!(ensemble[1].start().await.is_err());
    logged(&ensemble[1], "jaas.conf:2: Kerberos is not supported").await
}
