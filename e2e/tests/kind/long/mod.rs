//! The scenarios that take too long for every change.

mod backups;
mod certificates;
mod curator;
mod examples;
mod fields;
mod figures;
mod installing;
mod migrating;
mod mistakes;
mod nodes;
mod resizing;
pub mod restores;
mod rolling;
mod users;
mod volumes;
mod zones;
