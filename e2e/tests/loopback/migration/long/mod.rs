//! `make test-loopback-long` runs these, as their tools are large downloads.

mod bucket;
mod releases;
