//! The operator and the server together, on a real cluster. Run with `make test-kind`, and those
//! under `long` with `make test-kind-long`, and those under `upgrade` with `make test-upgrade-kind`.

mod healing;
mod long;
mod rolling;
mod scaling;
mod security;
mod upgrade;
mod validation;
