//! Other people's clients, unchanged, against three members.

use std::path::{Path, PathBuf};

use tokio::process::Command;
use zabra_e2e::loopback::{Identity, apache_classpath, tools_dir};

use crate::support::*;

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/loopback/clients").join(name)
}

/// Checks what a client left behind, through a member of our own choosing.
async fn assert_holds(ensemble: &Ensemble, path: &str, value: &str) -> Result<()> {
    let client = ensemble[3].client().await?;
    client.sync(path).await?;
    assert_eq!(String::from_utf8(client.get_data(path).await?.0)?, value);
    Ok(())
}

#[tokio::test]
async fn kazoo() -> Result<()> {
    let ensemble = three_members().start().await?;
    let mut python = Command::new(tools_dir().join("venv/bin/python"));
    run(python.arg(source("kazoo_client.py")).arg(ensemble.connect_string())).await?;
    assert_holds(&ensemble, "/kazoo/counter", "30").await
}

#[tokio::test]
async fn apaches_shell() -> Result<()> {
    let ensemble = three_members().start().await?;
    let shell = async |member: &Member, line: &str| {
        let mut command = Command::new("/usr/share/zookeeper/bin/zkCli.sh");
        run(command.args(["-server", &member.host().to_string()]).args(line.split(' '))).await
    };
    let created = shell(&ensemble[1], "create -s /shell- hello").await?;
    assert!(created.contains("Created /shell-0000000000"), "{created}");
    let read = shell(&ensemble[2], "get -s /shell-0000000000").await?;
    assert!(read.contains("hello\n") && read.contains("dataLength = 5"), "{read}");
    let config = shell(&ensemble[3], "config").await?;
    assert!(config.contains(&ensemble[2].server_line()), "{config}");
    Ok(())
}

#[tokio::test]
async fn the_c_client() -> Result<()> {
    let ensemble = three_members().start().await?;
    let program = ensemble[1].home().join("c-client");
    let mut compiler = Command::new("cc");
    compiler.args(["-Wall", "-Werror", "-DTHREADED", "-o"]).arg(&program);
    run(compiler.arg(source("c_client.c")).arg("-lzookeeper_mt")).await?;
    run(Command::new(program).arg(ensemble.connect_string())).await?;
    assert_holds(&ensemble, "/c", "two").await
}

#[tokio::test]
async fn the_java_client_over_mutual_tls() -> Result<()> {
    let mut ensemble = three_members().lay_out()?;
    let server = Identity::create(&ensemble[1].home().join("server"), "CN=localhost")?;
    let client =
        Identity::create(&ensemble[1].home().join("client"), "CN=ann, OU=Payments, O=Example")?;
    for member in ensemble.members() {
        server.serve_clients(member, &client)?;
        server.serve_peers(member)?;
    }
    ensemble.start().await?;

    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &apache_classpath()]);
    java.args(client.settings("-Dzookeeper.ssl", &server));
    java.arg(source("TlsClient.java"));
    run(java.args(ensemble.members().map(|member| member.secure_host().to_string()))).await?;
    assert_holds(&ensemble, "/java", "done").await?;
    let without_certificate = ensemble[1].client().await?;
    without_certificate.sync("/").await?;
    assert_eq!(without_certificate.get_data("/java/private").await, Err(ErrorCode::NoAuth));
    Ok(())
}
