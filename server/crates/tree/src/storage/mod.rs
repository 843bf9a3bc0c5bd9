//! How nodes lie in memory. Nothing here knows ZooKeeper's rules.
//!
//! A node is 40 bytes in a page, 24 more once its value has been set, and ten in one index of all
//! nodes by parent and name. Its name and value are packed into the page's own buffer, so a small
//! node costs no allocation. No full path is stored. Parents and siblings are linked, so a walk
//! needs neither the index nor a stack, and a copy of the page pointers is a complete snapshot.

mod nodes;
mod page;
mod sparse;
mod view;

pub use nodes::Nodes;
pub use page::NodeId;
pub use view::{NodeRef, Pages};
