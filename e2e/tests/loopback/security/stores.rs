use zabra_e2e::loopback::zabra_binary;

use super::*;
use crate::bad_input::{assert_harmless, send_garbage};

/// What a member answers to `word` over TLS, for a client that presents and trusts these files.
async fn ask(member: &Member, directory: &Path, files: [&str; 2], word: &str) -> Result<String> {
    let ([identity, authority], host) = (files, member.secure_host());
    let client = "openssl s_client -quiet -verify_return_error";
    let script =
        format!("echo {word} | {client} -connect {host} -cert {identity} -CAfile {authority}");
    shell(directory, &script).await
}

fn open_secure_port(member: &Member) -> Result<()> {
    member.configure(&format!("secureClientPort={}", member.secure_port))?;
    member.configure("secureClientPortAddress=127.0.0.1")
}

#[tokio::test]
async fn every_kind_of_store_serves_tls() -> Result<()> {
    let mut ensemble = standalone().lay_out()?;
    let home = ensemble[1].home().to_owned();
    let script = r#"
        authority ca; issue ca server; issue ca client
        echo hunter2 >password
        keytool="keytool -J-XX:TieredStopAtLevel=1 -noprompt -storepass hunter2"
        export="openssl pkcs12 -export -in server.pem -certfile ca.crt -passout pass:hunter2"
        $export -out key.p12
        $export -out legacy.p12 -legacy
        $keytool -importkeystore -srckeystore key.p12 -srcstorepass hunter2 -destkeystore key.jks -deststoretype JKS
        $keytool -importcert -file ca.crt -keystore trust.jks -storetype JKS
        $keytool -importcert -file ca.crt -keystore trust.p12
        openssl pkcs8 -topk8 -in server.key -passout pass:hunter2 | cat - server.crt >encrypted.pem
        openssl genrsa -traditional -out rsa.key
        openssl req -new -key rsa.key -subj /CN=old | openssl x509 -req -CA ca.crt -CAkey ca.key |
            cat - rsa.key >rsa.pem
    "#;
    make_certificates(&home, script).await?;
    let member = &mut ensemble[1];
    open_secure_port(member)?;
    member.configure("ssl.trustStore.password=hunter2")?;
    member.configure(&format!("ssl.keyStore.passwordPath={}", home.join("password").display()))?;
    for (key_store, trust_store, client) in [
        ("key.p12", "trust.p12", "client.pem"),
        ("legacy.p12", "trust.jks", "client.pem"),
        ("encrypted.pem", "ca.crt", "client.pem"),
        ("rsa.pem", "ca.crt", "rsa.pem"),
        ("key.jks", "trust.jks", "client.pem"),
    ] {
        use_stores(member, "ssl", &home.join(key_store), &home.join(trust_store))?;
        member.start().await?;
        assert!(ask(member, &home, [client, "ca.crt"], "ruok").await?.contains("imok"));
        member.kill()?;
    }

    member.configure("ssl.trustStore.password=hunter3")?;
    let mut check = Command::new(zabra_binary());
    let (passed, printed) =
        attempt(check.args(["serve", "--check"]).arg(member.config_file())).await?;
    assert!(!passed && printed.contains("trust.jks: wrong password"), "{printed}");
    assert!(!(printed + &member.log()).contains("hunter"));
    Ok(())
}

#[tokio::test]
async fn an_authority_is_replaced_without_a_restart() -> Result<()> {
    let mut ensemble = three_members().set("sslQuorum=true").lay_out()?;
    let home = ensemble[1].home().to_owned();
    let script = "authority old; issue old first; authority new; issue new second
        cp first.pem key.pem; cp old.crt trust.pem";
    make_certificates(&home, script).await?;
    for member in ensemble.members() {
        open_secure_port(member)?;
        use_stores(member, "ssl", &home.join("key.pem"), &home.join("trust.pem"))?;
        use_stores(member, "ssl.quorum", &home.join("key.pem"), &home.join("trust.pem"))?;
    }
    ensemble.start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let (client, mut events) = ensemble[leader].connect().await?;
    client.create("/held", b"", Ephemeral).await?;

    shell(&home, "cp new.crt trust.pem; cp second.pem key.pem").await?;
    for member in ensemble.members() {
        let renewed = async || ask(member, &home, ["second.pem", "new.crt"], "ruok").await;
        assert!(eventually("the new certificate", renewed).await?.contains("imok"));
        assert!(ask(member, &home, ["first.pem", "new.crt"], "ruok").await.is_err());
    }

    // A restarted member knows only the new authority, so its peers must have moved to it.
    ensemble[followers[0]].stop().await?;
    ensemble.start().await?;
    assert!(exists(&ensemble[followers[0]].client().await?, "/held").await?);
    assert_eq!(drain(&mut events), []);
    Ok(())
}

#[tokio::test]
async fn a_member_with_a_foreign_certificate_stays_out_and_says_why() -> Result<()> {
    let mut ensemble = three_members().set("sslQuorum=true").lay_out()?;
    let home = ensemble[1].home().to_owned();
    let script = "authority ca; issue ca ours; authority other; issue other theirs";
    make_certificates(&home, script).await?;
    let present = |member: &Member, file: &str| {
        use_stores(member, "ssl.quorum", &home.join(file), &home.join("ca.crt"))
    };
    ensemble.members().try_for_each(|member| present(member, "ours.pem"))?;
    ensemble.start().await?;

    ensemble[3].stop().await?;
    present(&ensemble[3], "theirs.pem")?;
    ensemble[3].spawn()?;
    logged(&ensemble[1], "invalid peer certificate: UnknownIssuer").await?;
    logged(&ensemble[3], "UnknownCA").await?;
    ensemble[1].client().await?.create("/without-3", b"", Persistent).await?;
    assert!(ensemble[3].ask("srvr").await?.contains("not currently serving"));
    Ok(())
}

#[tokio::test]
async fn garbage_on_every_tls_port_disturbs_nobody_before_or_after_the_handshake() -> Result<()> {
    let mut ensemble = three_members().set("sslQuorum=true").lay_out()?;
    let home = ensemble[1].home().to_owned();
    let admin = zabra_admin::ADMIN_NAME;
    make_certificates(&home, &format!("authority ca; issue ca ours; issue ca admin DNS:{admin}"))
        .await?;
    for member in ensemble.members() {
        open_secure_port(member)?;
        for prefix in ["ssl", "ssl.quorum"] {
            use_stores(member, prefix, &home.join("ours.pem"), &home.join("ca.crt"))?;
        }
    }
    ensemble.start().await?;

    let as_admin = format!("admin.pem -alpn {}", str::from_utf8(zabra_admin::ALPN)?);
    assert_harmless(&ensemble, async |member| {
        let Member { secure_port, peer_port, .. } = *member;
        send_garbage(secure_port).await?;
        send_garbage(peer_port).await?;
        for (port, identity) in
            [(secure_port, "ours.pem"), (peer_port, "ours.pem"), (peer_port, &as_admin)]
        {
            let client = format!("openssl s_client -nocommands -connect 127.0.0.1:{port}");
            for bytes in [b"\0\0\0\x2d cut short".to_vec(), vec![0x7f; 2 << 20]] {
                std::fs::write(home.join("garbage"), bytes)?;
                // The client fails if the server hangs up first.
                let script = format!("{client} -CAfile ca.crt -cert {identity} <garbage || true");
                let printed = shell(&home, &script).await?;
                assert!(
                    printed.contains("Verification: OK") && printed.contains("ours"),
                    "{printed}"
                );
            }
        }
        assert!(ask(member, &home, ["ours.pem", "ca.crt"], "ruok").await?.contains("imok"));
        Ok(())
    })
    .await
}
