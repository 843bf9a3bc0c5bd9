use std::net::TcpStream;

use super::*;

/// Another loopback address reaches a listener only if that is bound to every address.
fn is_bound_to_all_addresses(member: &Member) -> bool {
    TcpStream::connect(("127.0.0.2", member.client_port)).is_ok()
}

#[tokio::test]
async fn client_address_in_the_server_line_or_zoo_cfg_limits_the_listener() -> Result<()> {
    let mut ensemble = three_members().lay_out()?;
    ensemble[1].configure(&format!("clientPort={}", ensemble[1].client_port))?;
    for id in [2, 3] {
        edit_config(&ensemble[id], |config| config.replace(";127.0.0.1:", ";"))?;
    }
    ensemble[2].configure("clientPortAddress=127.0.0.1")?;
    ensemble.start().await?;
    assert_eq!([1, 2, 3].map(|id| is_bound_to_all_addresses(&ensemble[id])), [false, false, true]);
    Ok(())
}
