//! What the most talkative log leaves out.

use zabra_admin::Credential;
use zabra_client::wire::{Acl, perms};

use super::users::{log_in, set_users, solr, start};
use super::*;
use crate::monitoring::command;

/// The ways in which text, a slice, `Bytes` or a hex encoder would print `secret`.
fn printed_forms(secret: &[u8]) -> [String; 6] {
    let inner = |list: String| list[1..list.len() - 1].to_owned();
    let hex = inner(format!("{secret:02x?}"));
    [
        String::from_utf8_lossy(secret).into_owned(),
        inner(format!("{:?}", String::from_utf8_lossy(secret))),
        inner(format!("{secret:?}")),
        secret.escape_ascii().to_string().replace(r"\x00", r"\0").replace(r"\'", "'"),
        hex.replace(", ", ""),
        hex,
    ]
}

#[tokio::test]
async fn no_password_or_hash_of_one_reaches_a_log_at_any_level() -> Result<()> {
    let logins = [
        ("super", "right-for-super"),
        ("super", "wrong-for-super"),
        ("solr", "right-for-solr"),
        ("solr", "wrong-for-solr"),
    ];
    let mut secrets = Vec::new();
    for (user, password) in logins {
        let Credential { digest_id, sasl_secret } = Credential::new(user, password);
        secrets.extend([password.into(), digest_id[user.len() + 1..].into(), sasl_secret.to_vec()]);
    }
    let super_digest = Credential::new("super", "right-for-super").digest_id;
    let spec = Spec { wrapper: vec!["env".into(), "RUST_LOG=trace".into()], ..three_members() };
    let spec = spec.set(format!("DigestAuthenticationProvider.superDigest={super_digest}"));
    let mut ensemble = start(spec).await?;
    set_users(&ensemble, "1", &[solr(&["right-for-solr"], &[])], false).await?;

    for member in ensemble.members() {
        assert!(log_in(member, "wrong-for-solr").await.is_err());
        let (client, _) = log_in(member, "right-for-solr").await?;
        let (path, _) = client.create("/mine-", b"", EphemeralSequential).await?;
        client.set_acl(&path, &[Acl::new(perms::ALL, "auth", "")], ANY_VERSION).await?;
        for (login, status) in [("super:wrong-for-super", 403), ("super:right-for-super", 200)] {
            client.add_auth("digest", login.as_bytes()).await?;
            let header = format!("Authorization: digest {login}");
            assert_eq!(command(member, "dump", &["--header", &header]).await?.0, status);
        }

        let (session, hosts) = (client.session(), ensemble.connect_string());
        let guess = Session { password: b"a wrong password".into(), ..session.clone() };
        secrets.extend([session.password.clone(), guess.password.clone()]);
        drop(client);
        assert!(options(guess).connect(&hosts).await.is_err());
        options(session).connect(&hosts).await?;
    }
    // Recovery reads all of it back.
    ensemble.kill()?;
    ensemble.start().await?;

    let logs: String = ensemble.members().map(Member::log).collect();
    assert!(logs.contains("DEBUG"), "the level was not raised");
    for form in secrets.iter().flat_map(|secret| printed_forms(secret)) {
        assert_eq!(logs.lines().find(|line| line.contains(&form)), None, "it holds {form}");
    }
    Ok(())
}
