use super::*;

const REQUIRE_SASL: &str = "-Dzookeeper.sessionRequireClientSASLAuth=true";
const SASL_PROVIDER: &str =
    "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider";

async fn assert_anonymous_write_fails(member: &Member) -> Result<()> {
    let result = member.client().await?.create("/anonymous", b"", Persistent).await;
    assert_eq!(result, Err(ErrorCode::SessionClosedRequireAuth));
    Ok(())
}

#[tokio::test]
async fn required_sasl_in_an_environment_variable_rejects_anonymous_writes() -> Result<()> {
    for variable in ["JVMFLAGS", "SERVER_JVMFLAGS", "KAFKA_OPTS"] {
        let wrapper = vec!["env".into(), format!("{variable}=-Xmx1g {REQUIRE_SASL}")];
        let ensemble = Spec { wrapper, ..standalone() }.start().await?;
        assert_anonymous_write_fails(&ensemble[1]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn flags_in_a_script_beside_zoo_cfg_are_applied_without_executing_it() -> Result<()> {
    for name in ["java.env", "zookeeper-env.sh"] {
        let mut ensemble = standalone().lay_out()?;
        let member = &mut ensemble[1];
        let marker = member.home().join("executed");
        let script = format!(
            "\u{feff}touch {0}\r\nexport JVMFLAGS=\"$JVMFLAGS -Dhost=$(touch {0}) \\\r\n\
             {REQUIRE_SASL} -Djava.security.auth.login.config=$ZOOCFGDIR/jaas.conf \\\r\n\
             -Dzookeeper.ssl.keyStore.password=hunter2\"\r\n",
            marker.display()
        );
        fs::write(member.home().join(name), script)?;
        fs::write(member.home().join("jaas.conf"), "Server { a.B required user_amy=\"a\"; };")?;
        member.start().await?;
        assert_anonymous_write_fails(member).await?;

        let (is_valid, summary) = check_settings(member).await?;
        assert!(is_valid && summary.contains("JAAS users    1\n"), "{summary}");
        let origin = member.home().join(name);
        let expected = format!("sessionRequireClientSASLAuth=true ({}:3)", origin.display());
        assert!(summary.contains(&expected), "{summary}");
        assert!(!marker.exists() && !(summary + &member.log()).contains("hunter2"));
    }
    Ok(())
}

#[tokio::test]
async fn jute_maxbuffer_flag_raises_the_request_limit() -> Result<()> {
    let wrapper = vec!["env".into(), "JVMFLAGS=-Djute.maxbuffer=0x400000".into()];
    let ensemble = Spec { wrapper, ..standalone() }.start().await?;
    let client = ensemble[1].client().await?;
    assert_eq!(
        client.create("/large", &vec![0; 2 << 20], Persistent).await?.1.data_length,
        2 << 20
    );
    Ok(())
}

#[tokio::test]
async fn unresolvable_flag_stops_the_start_with_file_and_line() -> Result<()> {
    let mut ensemble = standalone().lay_out()?;
    let script = format!("if [ -n \"$SECURE\" ]; then\n  JVMFLAGS={REQUIRE_SASL}\nfi\n");
    fs::write(ensemble[1].home().join("java.env"), script)?;
    assert_start_fails(&mut ensemble[1], "java.env:2: -Dzookeeper.sessionRequire").await?;

    ensemble[1].configure("sessionRequireClientSASLAuth=true")?;
    ensemble[1].start().await?;
    assert_anonymous_write_fails(&ensemble[1]).await
}

#[tokio::test]
async fn check_reports_sasl_without_users_unless_the_operator_manages_them() -> Result<()> {
    const REPORT: &str = "no SASL user can log in";
    for line in [SASL_PROVIDER, "sessionRequireClientSASLAuth=true"] {
        let ensemble = three_members().set(line).lay_out()?;
        let jaas_path = ensemble[2].home().join("jaas.conf");
        fs::write(&jaas_path, "Client { a.B required username=\"amy\"; };")?;
        ensemble[2]
            .configure(&format!("java.security.auth.login.config={}", jaas_path.display()))?;
        ensemble[3].configure("founding=grant")?;
        for (id, is_reported) in [(1, true), (2, true), (3, false)] {
            let (_, summary) = check_settings(&ensemble[id]).await?;
            assert_eq!(summary.contains(REPORT), is_reported, "{summary}");
        }
    }
    Ok(())
}
