//! Settings from wherever Apache reads them, and the files that it writes back.

mod addresses;
mod autocreate;
mod dynamic_config;
mod http_access;
mod jvm_flags;
mod reports;

use std::fs;

use tokio::process::Command;
use zabra_e2e::loopback::zabra_binary;

use crate::support::*;

/// The password is `test`.
const SUPER_DIGEST: &str =
    "DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=";

/// Runs `zabra serve --check`. Returns whether it succeeded, and its output.
async fn check_settings(member: &Member) -> Result<(bool, String)> {
    attempt(Command::new(zabra_binary()).args(["serve", "--check"]).arg(member.config_file())).await
}

/// Starts a member that must exit with an error that contains `expected`.
async fn assert_start_fails(member: &mut Member, expected: &str) -> Result<()> {
    assert!(member.start().await.is_err(), "member {} serves", member.id);
    assert!(member.log().contains(expected), "{expected:?} is not in:\n{}", member.log());
    Ok(())
}

async fn wait_for_log(member: &Member, expected: &str) -> Result<()> {
    let find = async || member.log().contains(expected).then_some(()).context("it is not logged");
    eventually(expected, find).await
}

fn edit_config(member: &Member, edit: impl FnOnce(String) -> String) -> Result<()> {
    Ok(fs::write(member.config_file(), edit(fs::read_to_string(member.config_file())?))?)
}
