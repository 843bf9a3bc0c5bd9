//! Real `zabra serve` processes on 127.0.0.1. `make test-loopback` runs these, after
//! `e2e/install-tools` has fetched Apache ZooKeeper and the clients.

mod backup_certificate;
mod bad_input;
mod basics;
mod clients;
mod commands;
mod differential;
mod durability;
mod failover;
mod ledger;
mod load;
mod membership;
mod migration;
mod mistakes;
mod monitoring;
mod overload;
mod reaping;
mod recipes;
mod recovery;
mod releases;
mod resizing;
mod security;
mod sessions;
mod settings;
mod start_errors;
mod support;
mod watches;
