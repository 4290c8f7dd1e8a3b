//! The tree of links between the front end, the relays and the agents.

mod doorbell;
pub mod hub;
pub mod link;
pub mod relay;
pub mod route;

pub use doorbell::Doorbell;

/// Each link takes two descriptors, and the usual limit is 1,024.
pub fn allow_many_links() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
