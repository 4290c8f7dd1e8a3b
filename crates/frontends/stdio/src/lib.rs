//! What MI and DAP share: a client's messages, and keeping the program off the streams that carry
//! them.

mod inbox;
mod relay;

pub use inbox::Inbox;
pub use relay::{Relay, protocol_streams};
