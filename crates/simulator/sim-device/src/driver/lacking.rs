//! Names what a program asks of the driver that is not simulated. The runtime would only fail.

use std::collections::HashSet;

use rustix::io::Errno;

use crate::say;

#[derive(Default)]
pub struct Lacking {
    named: HashSet<[u8; 2]>,
}

fn name_of(number: u8, family: u8) -> &'static str {
    match (family, number) {
        (b'K', 0x0d..=0x10 | 0x26) => "a debugger's interface within the program",
        (b'K', 0x1b) => "the state of a queue's waves",
        (b'K', 0x1f) => "system management events",
        (b'K', 0x22) => "checkpoints",
        (b'K', 0x83) => "copies between processes",
        (b'K', 0x84) => "streaming performance counters",
        (b'K', 0x85) => "pc sampling",
        (b'K', _) => "this request of the compute driver",
        _ => "this request of the graphics driver",
    }
}

impl Lacking {
    /// Each request is named once.
    pub fn refuse(&mut self, request: u32) -> Errno {
        let [number, family, ..] = request.to_le_bytes();
        if self.named.insert([number, family]) {
            say(&format!(
                "the simulated GPU does not provide {} (ioctl {:?} {number:#04x}).",
                name_of(number, family),
                char::from(family)
            ));
        }
        Errno::INVAL
    }
}
