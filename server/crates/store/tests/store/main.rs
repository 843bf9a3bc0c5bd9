//! The store against a model, on a disk that crashes, fills up and decays.

mod crashes;
mod damage;
mod model;
mod space;
