//! How the notes lie in the program. The preload library compiles this file too.
//!
//! A [`Header`] is followed by a ring of [`Launch`]es, and then by a ring of words that holds their
//! stacks. Launches from the same place share a stack.

/// The library's variable that has the header's address, or zero before the first launch.
pub const SYMBOL: &str = "wavebreak_launch_notes_1";

/// More than a queue holds.
pub const LAUNCHES: u64 = 1 << 15;
pub const WORDS: u64 = 1 << 21;
/// How many of a stack's innermost frames are kept.
pub const NATIVE_FRAMES: usize = 160;
pub const PYTHON_FRAMES: usize = 100;
pub const ARGUMENT_BYTES: usize = 1024;

#[repr(C)]
#[cfg_attr(not(preloaded), derive(zerocopy::FromBytes))]
pub struct Header {
    pub launches_made: u64,
    pub words_written: u64,
}

pub mod kind {
    /// Packets were given their places in a queue.
    pub const PACKETS: u32 = 1;
    /// The runtime was asked to launch a kernel.
    pub const KERNEL: u32 = 2;
    /// The same, in a stream that was being captured.
    pub const CAPTURE: u32 = 3;
    pub const GRAPH: u32 = 4;
    /// The thread began to wait for a stream, or for all of a context. These have no stack.
    pub const STREAM_WAIT: u32 = 5;
    pub const CONTEXT_WAIT: u32 = 6;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(preloaded), derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Launch {
    /// From 1. It is zero while the rest is being written.
    pub number: u64,
    pub kind: u32,
    pub thread: u32,
    /// How many words had been written before its stack. That has a length and then [`item`]s.
    pub stack: u64,
    /// The address of a queue's ring, and the indices of the packets.
    pub queue: u64,
    pub first_packet: u64,
    pub packet_count: u64,
    /// Where there are no packets. A stream's number differs from any other's in its context.
    pub context: u64,
    pub stream: u64,
    /// The [`hash_of`] the kernel's symbol.
    pub kernel: u64,
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    pub arguments: ArgumentDigest,
}

/// The first word of each item of a stack. Native frames come first, and both kinds go outwards.
pub mod item {
    /// Where a return address is on the stack, and what it is.
    pub const NATIVE: u64 = 1;
    /// A line or zero, and then the function and the file, each ending with a zero byte at the end
    /// of a word.
    pub const PYTHON: u64 = 2;
    /// An address in the native frame that runs the Python calls since the last such item.
    pub const ACTIVATION: u64 = 3;
    /// Outer frames have been left out.
    pub const CUT: u64 = 4;
}

/// Tells a kernel's arguments from others, whatever is in the gaps between them.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
#[cfg_attr(not(preloaded), derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct ArgumentDigest {
    /// A bit for each word of four bytes.
    pub covered: [u64; ARGUMENT_BYTES / 4 / 64],
    pub hash: u64,
}

impl ArgumentDigest {
    pub fn add(&mut self, index: usize, word: u32) {
        if let Some(bits) = self.covered.get_mut(index / 64) {
            *bits |= 1 << (index % 64);
            self.hash = mix(self.hash, word.into());
        }
    }
}

pub fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

pub fn hash_of(symbol: &[u8]) -> u64 {
    let (words, rest) = symbol.as_chunks();
    let words = words.iter().map(|&word| u64::from_le_bytes(word));
    words.chain(rest.iter().map(|&byte| byte.into())).fold(0, mix)
}

/// With a process's id, the abstract socket of whoever is reading the dump of its kernel's fault.
pub const DUMP_READER: &str = "wavebreak-dump-reader-";
