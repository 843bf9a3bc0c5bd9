//! The planner against a simulated cluster: under seeded faults, and in scripted scenarios.

mod chaos;
mod operator;
mod restores;
mod scenarios;
mod servers;
mod versions;
mod world;
